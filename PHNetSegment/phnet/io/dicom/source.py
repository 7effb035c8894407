"""What both kinds of DICOM result need of their source series."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from pydicom.sr.coding import Code

from phnet.errors import PHNetError
from phnet.io.dicom.series import Series
from phnet.io.export import Export
from phnet.organs import SIDES, Organ
from phnet.volume import Segmentation

PRODUCT = "PHNetSegment"
DESCRIPTION = "PHNetSegment organs, for research only"
SERIES_NUMBER = 9000  # after the scanner's own
PATIENT_AND_STUDY = (  # what a result must have, even if empty
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime",
    "StudyID", "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip
ANATOMY = Code("123037004", "SCT", "Anatomical Structure")
TISSUE = Code("85756007", "SCT", "Tissue")


def source_of(export: Export) -> Series:
    """The series, once it is sure that there is something to write and that it lies on it."""
    if export.series is None:
        raise PHNetError("A DICOM result refers to its source slices, so the scan must be DICOM.")
    if not export.grid.matches(export.series.stack.even_grid):
        raise PHNetError("The segmentation does not lie on the grid of its DICOM series.")
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID"):
        if not export.series.header.get(keyword):
            raise PHNetError(f"The scan has no {keyword}, which a DICOM result must refer to.")
    return export.series


def source_slices(layer: Segmentation, series: Series) -> Iterator[NDArray[np.uint8]]:
    """The labels of each of the series' frames."""
    return (layer.voxels[index] for index in series.stack.even_indices)


def type_code(organ: Organ) -> Code:
    return Code(organ.snomed.value, "SCT", organ.snomed.meaning[:64]) if organ.snomed else TISSUE


def side_code(organ: Organ) -> Code | None:
    return Code(SIDES[organ.side].value, "SCT", SIDES[organ.side].meaning) if organ.side else None


def long_string(text: str) -> str:
    """At most 64 bytes, and no backslash, which would split it into several values."""
    return text.replace("\\", "/").encode()[:64].decode(errors="ignore")
