"""Export, and the questions that come before it."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import qt
import slicer

from phnet.errors import PHNetError
from phnet.io import ONE_FILE_AN_ORGAN
from PHNetSegmentLib import installer, scene
from PHNetSegmentLib.exporting import table_beside
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.section import Section, say

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget

FORMAT_NAMES = {
    "seg.nrrd": "Slicer segmentation",
    "nii.gz": "NIfTI label map",
    ONE_FILE_AN_ORGAN: "One NIfTI file an organ",
    "seg.dcm": "DICOM Segmentation",
    "rtstruct.dcm": "RT Structure Set",
}


class Export(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        for format, name in FORMAT_NAMES.items():
            self.ui.formatSelector.addItem(name, format)
        self.on(self.ui.formatSelector, "currentIndexChanged(int)", self.reset)
        self.on(self.ui.exportButton, "clicked()", self.export)

    @property
    def format(self) -> str:
        return str(self.ui.formatSelector.itemData(self.ui.formatSelector.currentIndex))

    def export(self) -> None:
        self.reset()
        node, format = self.segmentation, self.format
        if (
            (volume := ask_scan(node, self.volume))
            and self.has_packages(installer.TO_EXPORT[format])
            and (path := ask_path(self.panel.parent, format))
        ):
            self.job = self.logic.startExport(node, volume, path, format, overwrite=True)

    def refresh(self) -> None:
        self.ui.exportFold.visible = self.segmentation is not None
        self.ui.exportButton.enabled = not self.busy
        say(self.ui.exportLabel, "Exporting…" if self.job and not self.job.over else self.report)

    def store(self, settings: Node) -> None:
        settings.SetParameter("Format", self.format)

    def restore(self, settings: Node) -> None:
        selector = self.ui.formatSelector
        selector.currentIndex = max(selector.findData(settings.GetParameter("Format")), 0)


def ask_scan(node: Node, chosen: Node | None) -> Node | None:
    """The scan that a segmentation belongs to. It gives a DICOM result its patient."""
    if source := scene.source_volume(node):
        return source
    if chosen is None:
        raise PHNetError("Choose the scan that these segments belong to.")
    question = f"Do the segments of {node.GetName()} belong to the scan {chosen.GetName()}?"
    return chosen if _confirm(question) else None


def ask_path(parent: object, format: str) -> Path | None:
    """The dialog asks before it replaces the name typed, but not the others that we write."""
    ending = "" if format == ONE_FILE_AN_ORGAN else f".{format}"
    kinds = f"{FORMAT_NAMES[format]} (*{ending})"
    typed = qt.QFileDialog.getSaveFileName(parent, "Export", f"organs{ending}", kinds)
    if not typed:
        return None
    path = Path(typed if typed.lower().endswith(ending) else typed + ending)
    targets = path, table_beside(path, format)
    unasked = [p.name for p in targets if p.is_dir() or (p.exists() and p != Path(typed))]
    if unasked and not _confirm(f"Replace {' and '.join(unasked)}?"):
        return None
    return path


def _confirm(question: str) -> bool:
    """Qt would take a name with angle brackets for HTML."""
    return bool(slicer.util.confirmOkCancelDisplay(question, textFormat=qt.Qt.PlainText))
