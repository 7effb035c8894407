"""The questions that come before an export."""

from __future__ import annotations

from pathlib import Path

import qt
import slicer

from phnet.errors import PHNetError
from phnet.io import ONE_FILE_AN_ORGAN
from PHNetSegmentLib import scene
from PHNetSegmentLib.logic import table_beside
from PHNetSegmentLib.nodes import Node

FORMAT_NAMES = {
    "seg.nrrd": "Slicer segmentation",
    "nii.gz": "NIfTI label map",
    ONE_FILE_AN_ORGAN: "One NIfTI file an organ",
    "seg.dcm": "DICOM Segmentation",
    "rtstruct.dcm": "RT Structure Set",
}


def ask_scan(node: Node, chosen: Node | None) -> Node | None:
    """The scan that a segmentation belongs to. It gives a DICOM result its patient."""
    if source := scene.source_volume(node):
        return source
    if chosen is None:
        raise PHNetError("Choose the scan that these segments belong to.")
    question = f"Do the segments of {node.GetName()} belong to the scan {chosen.GetName()}?"
    return chosen if slicer.util.confirmOkCancelDisplay(question) else None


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
    if unasked and not slicer.util.confirmOkCancelDisplay(f"Replace {' and '.join(unasked)}?"):
        return None
    return path
