"""Copy strokes to disk as they are painted, and offer those of an earlier session."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from napari.layers import Labels
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QGridLayout, QGroupBox, QLabel, QPushButton

from labelfield.napari.layers import copy_path
from labelfield.napari.runner import Runner
from labelfield.napari.sparse import SparseArray
from labelfield.napari.stroke_copies import StrokeCopy, earlier_copy, write_copy

_WAIT_MS = 30


class Autosave(QGroupBox):
    """A box that is hidden unless it has strokes to offer. `class_names` gives the names to store."""

    def __init__(self, class_names: Callable[[], tuple[str, ...]]) -> None:
        super().__init__("Earlier strokes", visible=False)
        self.runner = Runner()
        """A thread of its own, which neither waits for training nor stops with it."""
        self._class_names = class_names
        self._unsaved: set[Labels] = set()
        self._candidates: Sequence[Labels] = ()
        self._offers: dict[Labels, StrokeCopy] = {}
        self._timer = QTimer(self, singleShot=True, interval=_WAIT_MS)
        # Changes wait while a copy is being written, so that copies never queue up.
        self._timer.timeout.connect(lambda: self._timer.start() if self.runner.busy else self.flush())

        self.notice = QLabel(wordWrap=True)
        self.restore_button, self.discard_button = QPushButton("Restore"), QPushButton("Discard")
        grid = QGridLayout(self)
        grid.addWidget(self.notice, 0, 0, 1, 2)
        grid.addWidget(self.restore_button, 1, 0)
        grid.addWidget(self.discard_button, 1, 1)

    @property
    def busy(self) -> bool:
        return self._timer.isActive() or self.runner.busy

    def save_soon(self, *layers: Labels) -> None:
        self._unsaved.update(layers)
        if not self._timer.isActive():
            self._timer.start()

    def flush(self) -> None:
        self._timer.stop()
        while self._unsaved:
            self.runner.start(self._writer(self._unsaved.pop()))

    def offer(self, layers: Sequence[Labels]) -> None:
        """Look for earlier strokes on the images that these layers lie over."""
        found = {layer: earlier_copy(copy_path(layer), layer.data) for layer in layers}
        self._candidates, self._offers = layers, {layer: copy for layer, copy in found.items() if copy}
        self.setVisible(bool(self._offers))
        if self._offers:
            latest = time.localtime(max(copy.path.stat().st_mtime for copy in self._offers.values()))
            when = time.strftime("%Y-%m-%d at %H:%M", latest)
            self.notice.setText(f"You painted on these images before, last on {when}.")

    def restore(self, adopt_classes: Callable[[tuple[str, ...], Path], None]) -> None:
        """Add the offered strokes under any new ones. `adopt_classes` raises if their classes differ."""
        for layer, copy in self._offers.items():
            adopt_classes(copy.classes, copy.path)
            for window, values in copy.additions(layer.data):
                layer.data[window.slices] = values
            layer.refresh()
            # The old copy goes only when the new one is written.
            self._writer(layer)()
        self.discard()

    def discard(self) -> None:
        for copy in self._offers.values():
            copy.path.unlink(missing_ok=True)
        self.offer(self._candidates)

    def _writer(self, layer: Labels) -> Callable[[], None]:
        return partial(write_copy, copy_path(layer), SparseArray.copy_of(layer.data), self._class_names())
