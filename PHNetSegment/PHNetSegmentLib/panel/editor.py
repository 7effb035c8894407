"""The way to Slicer's Segment Editor, and back. Both work on the same node."""

from __future__ import annotations

import qt
import slicer

from PHNetSegmentLib import scene, segments
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.section import Widget


class HandOver:
    def __init__(self) -> None:
        self.button: Widget | None = None  # at the top of the editor, while the user is there
        self._away = False

    def leave(self, node: Node, organ: str) -> None:
        key = segments.get_or_add(node, organ)[0] if organ in _ids(node) else ""
        module = slicer.util.getModuleWidget("SegmentEditor")
        module.editor.setSegmentationNode(node)
        module.editor.setSourceVolumeNode(scene.source_volume(node))
        slicer.util.selectModule("SegmentEditor")
        module.editor.setCurrentSegmentID(key)
        if self.button is None:
            self.button = qt.QPushButton("Back to PHNetSegment")
            self.button.connect("clicked()", lambda: slicer.util.selectModule("PHNetSegment"))
            module.layout.insertWidget(0, self.button)
        self.button.visible = self._away = True

    def clear_history(self, node: Node | None) -> None:
        """The editor's Undo restores whole segments, and so would drop all that was done here."""
        editors = slicer.util.getNodesByClass("vtkMRMLSegmentEditorNode")
        if node and any(editor.GetSegmentationNode() is node for editor in editors):
            slicer.util.getModuleWidget("SegmentEditor").editor.setUndoEnabled(True)

    def come_back(self) -> str:
        """The segment that was last picked there, if the user was handed over."""
        if not (self._away and self.button):
            return ""
        self.button.visible = self._away = False
        return str(slicer.util.getModuleWidget("SegmentEditor").editor.currentSegmentID())


def _ids(node: Node) -> set[str]:
    return {*segments.by_id(node), *(organ.name for organ in segments.not_found(node))}
