"""The table of objects, with the columns of objects.csv. Clicking a row goes to its object."""

from pathlib import Path

import numpy as np
from napari import Viewer
from napari.layers import Labels
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QLabel, QPushButton, QTableView, QVBoxLayout, QWidget

from labelfield.outputs.measurements import Table
from labelfield.outputs.tables import rows_of, write_csv
from labelfield.pipeline.objects import MeasuredObjects

_ROOT = QModelIndex()
_NO_OBJECTS = "No objects yet. Those of a volume or a large image are found when you label all of it."


class ObjectTable(QWidget):
    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self._viewer, self.rows = viewer, _Rows({})
        self._layer: Labels | None = None
        self._position: tuple[int, ...] = ()
        self.view, self.count = QTableView(), QLabel(textFormat=Qt.TextFormat.PlainText)
        self.save_button = QPushButton("Save table…")
        self.view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view.setMinimumHeight(180)
        self.view.verticalHeader().hide()
        self.view.verticalHeader().setDefaultSectionSize(22)
        self.view.horizontalHeader().setDefaultSectionSize(150)
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.view.setSortingEnabled(True)
        self.view.clicked.connect(self._go_to)
        above, column = QHBoxLayout(), QVBoxLayout(self)
        above.addWidget(self.count, stretch=1)
        above.addWidget(self.save_button)
        column.addLayout(above)
        column.addWidget(self.view)
        self.fill(None, None)

    def fill(
        self, objects: MeasuredObjects | None, layer: Labels | None, position: tuple[int, ...] = ()
    ) -> None:
        """List the objects of a layer: of the frame at `position`, or else of all its frames."""
        self._layer, self._position, self.rows = layer, position, _Rows(objects.table if objects else {})
        self.view.setModel(self.rows)
        self.save_button.setEnabled(objects is not None)
        self.count.setText(f"{self.rows.rowCount():,} objects" if objects else _NO_OBJECTS)

    def save(self) -> None:
        if path := QFileDialog.getSaveFileName(self, "Save the table", "objects.csv")[0]:
            write_csv(Path(path), list(self.rows.table), rows_of(self.rows.table))

    def _go_to(self, index: QModelIndex) -> None:
        layer, dims = self._layer, self._viewer.dims
        if layer is None or layer not in self._viewer.layers:
            return
        row = {name: column[index.row()] for name, column in self.rows.table.items()}
        centre = [
            (row[f"box_start_{axis}"] + row[f"box_stop_{axis}"]) // 2
            for axis in "zyx"
            if f"box_stop_{axis}" in row
        ]
        frames = layer.data.shape[: -len(centre)]
        position = np.unravel_index(row["frame"] - 1, frames) if "frame" in row else self._position
        world = layer.data_to_world([*(position or [0] * len(frames)), *centre])
        dims.set_point(range(dims.ndim - layer.ndim, dims.ndim), world)
        self._viewer.scene.camera.center = [dims.point[axis] for axis in dims.displayed]
        layer.selected_label = int(row["number"])


class _Rows(QAbstractTableModel):
    """Makes only the cells that are in sight, so a table of any length opens at once."""

    def __init__(self, table: Table) -> None:
        super().__init__()
        self.table, self._names = table, list(table)

    def rowCount(self, _: QModelIndex = _ROOT) -> int:
        return len(self.table.get("number", ()))

    def columnCount(self, _: QModelIndex = _ROOT) -> int:
        return len(self._names)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int) -> str | None:
        is_name = role == Qt.ItemDataRole.DisplayRole and orientation == Qt.Orientation.Horizontal
        return self._names[section] if is_name else None

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> str | None:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.table[self._names[index.column()]][index.row()]
        return f"{value:.5g}" if isinstance(value, np.floating) else str(value)

    def sort(self, column: int, order: Qt.SortOrder) -> None:
        if column < 0:
            return
        ranked = np.argsort(self.table[self._names[column]], kind="stable")
        ranked = ranked if order == Qt.SortOrder.AscendingOrder else ranked[::-1]
        self.beginResetModel()
        self.table = {name: values[ranked] for name, values in self.table.items()}
        self.endResetModel()
