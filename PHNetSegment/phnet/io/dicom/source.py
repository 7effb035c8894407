"""What both kinds of DICOM result need of their source series."""

from __future__ import annotations

from pydicom import Dataset
from pydicom.sr.coding import Code
from pydicom.valuerep import DA, TM

from phnet import organs
from phnet.errors import PHNetError
from phnet.io.dicom.series import Series
from phnet.io.export import NEEDS_DICOM, Export

PRODUCT = "PHNetSegment"
DESCRIPTION = "PHNetSegment organs, for research only"
SERIES_NUMBER = 9000  # after the scanner's own
_PATIENT_AND_STUDY = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime",
    "StudyID", "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip


def source_of(export: Export) -> Series:
    """The series, once it is sure that the result lies on it and can refer to it."""
    if export.series is None:
        raise PHNetError(NEEDS_DICOM)
    if not export.grid.matches(export.series.stack.even_grid):
        raise PHNetError("The segmentation does not lie on the grid of its DICOM series.")
    for keyword in ("StudyInstanceUID", "FrameOfReferenceUID", "SOPClassUID", "SOPInstanceUID"):
        if not all(frame.header.get(keyword) for frame in export.series.frames):
            raise PHNetError(f"The scan has no {keyword}, which a DICOM result must refer to.")
    for layer in export.layers:
        for organ in layer.organs:
            organ.check_side()
    return export.series


def patient_and_study(header: Dataset) -> dict[str, object]:
    """What a result must have, if only empty. Anonymisers remove these, or leave invalid values."""
    values = {keyword: header.get(keyword) for keyword in _PATIENT_AND_STUDY}
    for keyword, kind in (("PatientBirthDate", DA), ("StudyDate", DA), ("StudyTime", TM)):
        try:
            kind(str(values[keyword] or ""))
        except ValueError:
            values[keyword] = None
    return values | ({} if values["PatientSex"] in ("M", "F", "O") else {"PatientSex": None})


def coded(concept: organs.Code) -> Code:
    return Code(concept.value, "SCT", long_string(concept.meaning))


def long_string(text: str) -> str:
    """At most 64 bytes, and no backslash, which would split it into several values."""
    return text.replace("\\", "/").encode()[:64].decode(errors="ignore")
