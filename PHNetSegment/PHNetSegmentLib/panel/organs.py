"""The list of organs, and the table of their measurements."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from phnet.measurement import Measurement
from PHNetSegmentLib import notes, scene, segments
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.section import Section, say
from PHNetSegmentLib.panel.tables import Table

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget

SHOW, DONE = 2, 3  # columns


@dataclass(frozen=True)
class Row:
    id: str
    name: str
    colour: tuple[int, ...]
    shown: bool
    done: bool
    measurement: Measurement | None  # while it is being made


class Organs(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self.rows: list[Row] = []
        self.picked_id = ""
        self._list, self._table = Table(self.ui.organTable), Table(self.ui.measureTable)
        self.on(self.ui.organTable, "itemSelectionChanged()", self.pick)
        self.on(self.ui.organTable, "cellChanged(int,int)", self.tick, takes=2)

    @property
    def picked(self) -> Row | None:
        return next((row for row in self.rows if row.id == self.picked_id), None)

    @property
    def failure(self) -> str:
        return self.report if self.message or (self.job and self.job.failed) else ""

    def pick(self) -> None:
        if (row := self.ui.organTable.currentRow()) >= 0:
            self.picked_id = self.rows[row].id
            self.panel.review.clear_report()

    def tick(self, row: int, column: int) -> None:
        node, key, self.message = self.segmentation, self.rows[row].id, ""
        ticked = self._list.is_ticked(row, column)
        if column == DONE:
            self.logic.setDone(node, key, ticked)
            self.panel.review.clear_report()
        elif node and key in segments.by_id(node):
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetSegmentVisibility(key, ticked)

    def refresh(self) -> None:
        ui, node = self.ui, self.segmentation
        self.rows = self._rows(node) if node and scene.source_volume(node) else []
        if self.picked is None and self.rows:
            self.picked_id = self.rows[0].id
        colours = [row.colour for row in self.rows]
        self._list.show(
            [(r.name, _volume(r.measurement), r.shown, r.done) for r in self.rows], colours
        )
        if self.picked and ui.organTable.currentRow() != self.rows.index(self.picked):
            ui.organTable.setCurrentCell(self.rows.index(self.picked), 0)
        self._table.show([(r.name, *_figures(r.measurement)) for r in self.rows], colours)
        ui.measureFold.visible = bool(self.rows)
        key = "Mean is in HU for a CT. Extent is width, depth and height."
        if any(row.measurement and row.measurement.status == "cut" for row in self.rows):
            key += " Cut: the scan's edge or the region leaves a part out."
        say(ui.measureLabel, key)

    def store(self, settings: Node) -> None:
        settings.SetParameter("Organ", self.picked_id)

    def restore(self, settings: Node) -> None:
        self.picked_id = settings.GetParameter("Organ")

    def _rows(self, node: Node) -> list[Row]:
        if self.panel.installed and self.panel.entered and not self.logic.job:
            self.job = self.logic.measurements.renew(node) or self.job
        measured, display = self.logic.measurements.current(node), node.GetDisplayNode()
        rows = [
            Row(
                key,
                segment.GetName(),
                tuple(round(255 * part) for part in segment.GetColor()),
                bool(display and display.GetSegmentVisibility(key)),
                notes.is_done(segment),
                measured.get(key),
            )
            for key, segment in segments.by_id(node).items()
        ]
        rows += [
            Row(o.name, o.name, o.colour, True, False, Measurement(o.name, "not found"))
            for o in segments.not_found(node)
        ]
        # An organ keeps its row when it gets a segment. The user's own come last.
        order = {organ.name: n for n, organ in enumerate(notes.organs_sought(node))}
        return sorted(rows, key=lambda row: order.get(row.id, len(order)))


def _volume(row: Measurement | None) -> str:
    if row is None or row.status == "not found":
        return row.status if row else "…"
    number = f"{row.volume_ml:.{0 if row.volume_ml >= 100 else 1 if row.volume_ml >= 1 else 2}f}"
    return f"cut, {number}" if row.status == "cut" else number


def _figures(row: Measurement | None) -> tuple[str, str, str]:
    if row is None or row.status == "not found":
        return _volume(row), "", ""
    extent = " × ".join(f"{mm:.0f}" for mm in (row.width_mm, row.depth_mm, row.height_mm))  # noqa: RUF001
    return _volume(row), "" if row.mean_hu is None else str(round(row.mean_hu)), extent
