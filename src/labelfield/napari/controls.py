"""The panel's controls, their layout, and the status line."""

from collections.abc import Callable

from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QGridLayout,
    QGroupBox,
    QLabel,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QVBoxLayout,
    QWidget,
)

from labelfield import InputError
from labelfield.napari.autosave import Autosave
from labelfield.napari.pickers import ClassList, ImagePicker
from labelfield.napari.training_set import TrainedModel

_HINT = "White marks doubt. Paint there, and wherever the prediction is wrong."
_CROPPED_HINT = " Only the middle of the view is labelled."
_OBJECTS_HINT = " Press Train to learn to separate touching objects."


class Controls(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.images, self.classes = ImagePicker(), ClassList()
        self.autosave = Autosave(self.classes.names)
        self.add_button, self.remove_button = QPushButton("Add"), QPushButton("Remove last")

        self.new_object_button = QPushButton("Paint an object", toolTip="Each press starts another object.")
        self.table_button = QPushButton("Table")
        self.show_objects = QCheckBox("Find objects")
        self.split_touching = QCheckBox("Split touching", toolTip="Cut round things apart.", enabled=False)
        self.show_objects.toggled.connect(self.split_touching.setEnabled)

        self.features = QComboBox()
        self.features.addItem("Pretrained features", "pretrained")
        self.features.addItem("Filters only (no download)", "filters")
        self.live = QCheckBox("Train as I paint", checked=True)
        self.validating = QCheckBox(
            "Validate", toolTip="Train as the command line does, and estimate the error."
        )
        self.train_button, self.cancel_button = QPushButton("Train"), QPushButton("Cancel")
        self.label_all_button = QPushButton()
        self.progress = QProgressBar()

        self.save_model_button = QPushButton("Save model…")
        self.load_model_button = QPushButton("Load model…")
        self.save_strokes_button = QPushButton("Save strokes…")
        self.open_strokes_button = QPushButton("Open strokes…")
        self.folder_button = QPushButton("Label a folder…")

        self.has_problem = False
        self.status = QLabel(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.status.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.status.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.status.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.status.setMinimumHeight(4 * self.fontMetrics().lineSpacing())

        # Without scrolling, the panel would make the window taller than a laptop's screen.
        scrolling, outer = QScrollArea(widgetResizable=True), QVBoxLayout(self)
        scrolling.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        scrolling.setFrameShape(QScrollArea.Shape.NoFrame)
        scrolling.setWidget(content := QWidget())
        outer.addWidget(scrolling, stretch=1)
        outer.addWidget(self.progress)
        outer.addWidget(self.status)
        column = QVBoxLayout(content)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.images)
        column.addWidget(self.autosave)
        column.addWidget(_box("Classes", [self.classes], [self.add_button, self.remove_button]), stretch=1)
        column.addWidget(
            _box(
                "Objects",
                [self.show_objects, self.split_touching],
                [self.new_object_button, self.table_button],
            )
        )
        column.addWidget(
            _box(
                "Training",
                [self.features],
                [self.live, self.validating],
                [self.train_button, self.cancel_button],
                [self.label_all_button],
            )
        )
        column.addWidget(
            _box(
                "Files",
                [self.save_model_button, self.load_model_button],
                [self.save_strokes_button, self.open_strokes_button],
                [self.folder_button],
            )
        )
        scrolling.setMinimumWidth(content.sizeHint().width())
        self.show_axes(2)
        self.show_busy(False)

    def guarded(self, action: Callable[[], None]) -> Callable[[], None]:
        """The action as a slot that shows a user's mistake in the status line."""

        def slot() -> None:
            try:
                action()
            except (InputError, OSError) as error:
                self.show_error(error)

        return slot

    def say(self, text: str, is_problem: bool = False) -> None:
        self.has_problem = is_problem
        self.status.setText(text)
        self.status.setStyleSheet("color: #e08a00" if is_problem else "")

    def show_error(self, error: Exception) -> None:
        self.say(str(error), is_problem=True)
        if not isinstance(error, InputError | OSError):
            raise error  # A bug: napari shows its traceback.

    def show_model(self, trained: TrainedModel, is_cropped: bool = False) -> None:
        segmenter, training_set = trained.segmenter, trained.training_set
        skips_objects = (
            trained.is_preview and training_set is not None and training_set.dataset.kind == "objects"
        )
        hint = _HINT + _CROPPED_HINT * is_cropped + _OBJECTS_HINT * skips_objects
        self.say(segmenter.summary() if segmenter.validate else hint)

    def show_axes(self, count: int) -> None:
        self.label_all_button.setText("Label the volume" if count == 3 else "Label the whole image")

    def show_progress(self, stage: str, done: int, total: int) -> None:
        self.progress.setRange(0, max(total, 1))
        self.progress.setValue(done)
        self.progress.setFormat(stage)

    def show_busy(self, busy: bool) -> None:
        self.cancel_button.setEnabled(busy)
        if not busy:
            self.show_progress("", 0, 0)


def _box(title: str, *rows: list[QWidget]) -> QGroupBox:
    """Rows of one widget or two."""
    box = QGroupBox(title)
    grid = QGridLayout(box)
    for row, widgets in enumerate(rows):
        for column, widget in enumerate(widgets):
            grid.addWidget(widget, row, column, 1, 2 // len(widgets))
    return box
