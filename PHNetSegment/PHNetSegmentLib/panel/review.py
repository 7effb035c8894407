"""Looking the organs over, and correcting them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from phnet.errors import PHNetError
from phnet.volume import Float3
from PHNetSegmentLib import doubt, scene, surfaces, views
from PHNetSegmentLib.jobs import Job
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.editor import HandOver
from PHNetSegmentLib.panel.keys import Keys
from PHNetSegmentLib.panel.pointer import Pointer
from PHNetSegmentLib.panel.section import Section, lead, say

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget

_ADDING, _REMOVING = (0.2, 1.0, 0.3), (1.0, 0.2, 0.2)  # a stroke's colour


class Review(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self.adding: bool | None = None  # None while the mouse is Slicer's
        self._strokes: list[Job] = []  # those made in one go
        self.pointer, self.hand_over = Pointer(self.stroke), HandOver()
        ui = self.ui
        self.on(ui.addButton, "clicked()", partial(self.toggle, True))
        self.on(ui.removeButton, "clicked()", partial(self.toggle, False))
        self.on(ui.undoButton, "clicked()", self.undo)
        self.on(ui.redoButton, "clicked()", self.redo)
        self.on(ui.nextButton, "clicked()", self.next_place)
        self.on(ui.doubtCheck, "clicked()", self.toggle_doubt)
        self.on(ui.threeDCheck, "clicked()", self.toggle_3d)
        self.on(ui.editorButton, "clicked()", self.to_the_editor)
        # Z and Y are the Segment Editor's too. R is taken: it resets a view.
        slots = {
            "A": ui.addButton.click,
            "X": ui.removeButton.click,
            "N": ui.nextButton.click,
            "D": self.toggle_done,
            "Esc": self.stop,
            **dict.fromkeys(("Z", "Ctrl+Z"), ui.undoButton.click),
            **dict.fromkeys(("Y", "Ctrl+Y", "Ctrl+Shift+Z"), ui.redoButton.click),
        }
        self.keys = Keys(ui.reviewBox, ui.organTable)
        for key, slot in slots.items():
            self.on(self.keys.add(key), "activated()", slot)

    def toggle(self, adding: bool) -> None:
        self.clear_report()
        if self.adding is adding or not self.has_packages():
            self.stop()
            return
        self.adding = adding
        views.bring_into_view(scene.source_volume(self.segmentation))
        self.logic.warmUp()
        self.pointer.take(_ADDING if adding else _REMOVING)

    def stop(self) -> None:
        self.adding = None
        self.pointer.release()

    def stroke(self, view: str, places: Sequence[Float3]) -> None:
        with self.acting():
            earlier = self._strokes if self.logic.corrections.pending else []
            self.clear_report()
            node, row, self._strokes = self.segmentation, self.panel.organs.picked, earlier
            if node and row and self.adding is not None:
                self._check_shown(scene.source_volume(node), view)
                self.job = self.logic.startCorrection(node, row.id, places, self.adding)
                self._strokes.append(self.job)
                node.SetDisplayVisibility(True)
                node.GetDisplayNode().SetSegmentVisibility(row.id, True)

    def _check_shown(self, scan: Node, view: str) -> None:
        channels = filter(None, (one.currentNode() for one in self.panel.options.selectors))
        if not any(views.is_in_view(volume, view) for volume in (scan, *channels)):
            raise PHNetError(f"That view does not show {scan.GetName()}, so nothing was changed.")

    @property
    def report(self) -> str:
        """A quick second click must not hide that the first one failed."""
        failures = (job.summary for job in self._strokes if job.failed)
        return self.message or next(failures, super().report)

    def undo(self) -> None:
        self.clear_report()
        self.logic.undo(self.segmentation)

    def redo(self) -> None:
        self.clear_report()
        self.logic.redo(self.segmentation)

    def toggle_done(self) -> None:
        self.clear_report()
        if row := self.panel.organs.picked:
            self.logic.setDone(self.segmentation, row.id, not row.done)

    def next_place(self) -> None:
        self.clear_report()
        if organ := doubt.visit_next(self.segmentation):
            self.panel.organs.picked_id = organ
            doubt.show(self.segmentation)
            self.message = f"The model is unsure of {organ} in the middle of the views."

    def toggle_doubt(self) -> None:
        doubt.show(self.segmentation if self.ui.doubtCheck.checked else None)

    def toggle_3d(self) -> None:
        self.logic.surfaces.show(self.segmentation, self.ui.threeDCheck.checked)
        if self.ui.threeDCheck.checked:
            views.aim_3d_views(self.segmentation)

    def to_the_editor(self) -> None:
        doubt.show(None)
        self.hand_over.leave(self.segmentation, self.panel.organs.picked_id)

    def clear_report(self) -> None:
        super().reset()
        self._strokes = []

    def reset(self) -> None:
        self.clear_report()
        self.stop()

    def refresh(self) -> None:
        ui, node = self.ui, self.segmentation
        ui.reviewBox.visible = ready = node is not None and scene.source_volume(node) is not None
        if not ready or (self.adding is not None and not self.pointer.has_the_mouse):
            self.stop()
        if not ready:
            return
        ui.addButton.checked, ui.removeButton.checked = self.adding is True, self.adding is False
        ui.addButton.enabled = ui.removeButton.enabled = self.panel.organs.picked is not None
        ui.undoButton.enabled = self.logic.corrections.can_undo(node)
        ui.redoButton.enabled = self.logic.corrections.can_redo(node)
        left = doubt.places_left(node)
        ui.nextButton.visible = ui.doubtCheck.visible = doubt.overlay_of(node) is not None
        ui.nextButton.text = "Next doubtful place" if left else "No doubtful place left"
        ui.nextButton.enabled = left > 0
        lead(ui.nextButton, left > 0)
        ui.doubtCheck.checked = doubt.is_shown(node)
        ui.threeDCheck.checked = surfaces.are_visible(node)
        say(ui.hintLabel, self.report or self.panel.organs.failure or self._hint())

    def _hint(self) -> str:
        rows, picked = self.panel.organs.rows, self.panel.organs.picked
        if picked is None:
            return "Add a segment in the Segment Editor, and come back to fill it with clicks."
        if all(row.done for row in rows):
            return "All organs are done. Export them, or save them as a training case."
        if self.adding is None:
            return "Pick an organ to correct, or tick Done if it is right."
        fault = "is missing" if self.adding else "spills over"
        return f"Click or draw where {picked.name} {fault}. Esc ends this."
