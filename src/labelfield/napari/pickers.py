"""The two lists of the panel: which layers to learn from, and the classes."""

from collections.abc import Sequence

import numpy as np
from napari.layers import Image
from qtpy.QtCore import Qt, Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QGroupBox,
    QListWidget,
    QListWidgetItem,
    QSpinBox,
)

from labelfield import InputError
from labelfield.classes import BACKGROUND, MAX_CLASSES, Classes
from labelfield.napari.layers import BandLayers
from labelfield.napari.placement import may_have_depth
from labelfield.outputs.palette import class_colours

FIRST_NAMES = ("class 1", "class 2")

_BACKGROUND_COLOUR = (150, 90, 220)
"""The masks' dark grey would not show on most micrographs."""
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class ImagePicker(QGroupBox):
    """Ticked layers, taken a few at a time as the bands of images, one of which is in view."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__("Images")
        self._offered: list[Image] = []
        self.ticks, self.per_image, self.in_view = QListWidget(), QSpinBox(), QComboBox()
        self.ticks.setMaximumHeight(64)
        self.per_image.setRange(1, 999)
        self.per_image.setToolTip("With 3, every three ticked layers are the bands of one image.")
        self.in_view.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.as_volumes = QCheckBox("Slices make a volume", checked=True, visible=False)
        self.as_volumes.setToolTip("Untick it for a time series, or a pile of unrelated images.")
        form = QFormLayout(self)
        form.addRow(self.ticks)
        form.addRow("Layers per image", self.per_image)
        form.addRow("Paint on", self.in_view)
        form.addRow(self.as_volumes)
        self.as_volumes.toggled.connect(self.changed)
        self.ticks.itemChanged.connect(self._regroup)
        self.per_image.valueChanged.connect(self._regroup)
        self.in_view.activated.connect(self.changed)

    def offer(self, layers: Sequence[Image], ticked: Sequence[Image] | None = None) -> None:
        """List these layers. Ticks stay unless others are given; a viewer's first image gets one."""
        # The order is that of arrival, as moving a layer in the viewer must not swap two bands.
        offered = [layer for layer in self._offered if layer in layers]
        if ticked is None:
            ticked = self._ticked() if offered else layers[:1]
        self._offered = offered + [layer for layer in layers if layer not in offered]
        self.ticks.clear()
        for layer in self._offered:
            item = QListWidgetItem(layer.name)
            item.setCheckState(_CHECKED if layer in ticked else _UNCHECKED)
            self.ticks.addItem(item)
        self._regroup()

    def groups(self) -> list[BandLayers]:
        """The whole images among the ticked layers."""
        return list(zip(*[iter(self._ticked())] * self.per_image.value(), strict=False))

    def chosen(self) -> BandLayers:
        return groups[self.in_view.currentIndex()] if (groups := self.groups()) else ()

    def check(self) -> None:
        count, per_image = len(self._ticked()), self.per_image.value()
        if not count:
            raise InputError("Open an image, and tick it above.")
        if count % per_image:
            raise InputError(
                f"Each image has {per_image} layers, so tick a multiple of {per_image}, not {count}."
            )

    def _ticked(self) -> list[Image]:
        return [
            layer for row, layer in enumerate(self._offered) if self.ticks.item(row).checkState() == _CHECKED
        ]

    def _regroup(self) -> None:
        name = self.in_view.currentText()
        self.in_view.clear()
        self.in_view.addItems([group[0].name for group in self.groups()])
        self.in_view.setCurrentText(name)
        self.as_volumes.setVisible(any(may_have_depth(group[0]) for group in self.groups()))
        self.changed.emit()


class ClassList(QListWidget):
    """The classes' names, each beside its colour."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.setToolTip("Click a class to paint with it. Double-click to rename it.")
        self.set_names(FIRST_NAMES)
        self.itemChanged.connect(self._refresh)

    def names(self) -> tuple[str, ...]:
        return tuple(self.item(row).text() for row in range(self.count()))

    def colours(self) -> np.ndarray:
        """For every label that can be painted: those of `predict`'s masks, but for the background."""
        colours = class_colours(Classes(self.names() + ("",) * (MAX_CLASSES - self.count())))
        colours[self.backgrounds()] = _BACKGROUND_COLOUR
        return colours

    def backgrounds(self) -> list[int]:
        return [row for row, name in enumerate(self.names()) if name == BACKGROUND]

    def set_names(self, names: Sequence[str]) -> None:
        row = self.currentRow()
        self.blockSignals(True)
        self.clear()
        for name in names:
            item = QListWidgetItem(name, self)
            item.setFlags(item.flags() | Qt.ItemFlag.ItemIsEditable)
        self.setCurrentRow(min(max(row, 0), len(names) - 1))
        self.blockSignals(False)
        self._refresh()

    def grow_to(self, count: int) -> None:
        if added := [f"class {number + 1}" for number in range(self.count(), min(count, MAX_CLASSES))]:
            self.set_names([*self.names(), *added])

    def _refresh(self) -> None:
        self.blockSignals(True)
        for row, colour in enumerate(self.colours()[: self.count()].tolist()):
            swatch = QPixmap(16, 16)
            swatch.fill(QColor(*colour))
            icon = QIcon(swatch)
            icon.addPixmap(swatch, QIcon.Mode.Selected)  # Or the highlight would tint it.
            self.item(row).setIcon(icon)
        self.blockSignals(False)
        self.changed.emit()
