"""Filling Qt's tables."""

from __future__ import annotations

from collections.abc import Sequence

import qt

from PHNetSegmentLib.panel.section import Widget

Cell = str | bool  # a text, or a tick box
_MOST_ROWS = 12


class Table:
    """A table as tall as its rows. The first column is a name, and may have a colour."""

    def __init__(self, widget: Widget) -> None:
        self.widget = widget
        self._shown: object = None
        header = widget.horizontalHeader()
        header.setSectionResizeMode(qt.QHeaderView.ResizeToContents)
        header.setSectionResizeMode(0, qt.QHeaderView.Stretch)
        widget.verticalHeader().defaultSectionSize = widget.fontMetrics().height() + 8

    def show(self, rows: Sequence[Sequence[Cell]], colours: Sequence[Sequence[int]] = ()) -> None:
        if self._shown == (rows, colours):
            return
        self._shown, table = (rows, colours), self.widget
        table.rowCount = len(rows)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                self._put(row, column, cell)
        for row, colour in enumerate(colours):
            table.item(row, 0).setData(qt.Qt.DecorationRole, qt.QColor(*colour))
        body = min(len(rows), _MOST_ROWS) * table.verticalHeader().defaultSectionSize
        header = table.horizontalHeader().sizeHint.height()
        table.setFixedHeight(header + body + 2 * table.frameWidth)

    def is_ticked(self, row: int, column: int) -> bool:
        self._shown = None  # the user has changed it
        return bool(self.widget.item(row, column).checkState() == qt.Qt.Checked)

    def _put(self, row: int, column: int, cell: Cell) -> None:
        """Items are kept, since the one that the user has just ticked may be among them."""
        if self.widget.item(row, column) is None:
            self.widget.setItem(row, column, qt.QTableWidgetItem())
        item = self.widget.item(row, column)
        if isinstance(cell, bool):
            item.setCheckState(qt.Qt.Checked if cell else qt.Qt.Unchecked)
            return
        item.setText(cell)
        if column:
            item.setTextAlignment(qt.Qt.AlignRight | qt.Qt.AlignVCenter)
