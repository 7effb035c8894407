"""One slice's place and units, from a single-frame or an enhanced multi-frame header."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID

from phnet.io.dicom.files import File
from phnet.io.limits import MAX_SLICES
from phnet.volume import LPS_TO_RAS
from phnet.volume.grid import Matrix

# Where an enhanced file keeps what a single-frame one has at its top.
_FUNCTIONAL_GROUPS = {
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
}
_SCAN_MODALITIES = ("CT", "MR", "PT", "NM", "OT")


@dataclass(frozen=True, eq=False)
class Frame:
    file: File
    header: Dataset
    index: int  # within its file
    shape: tuple[int, int]
    origin: Matrix  # in RAS, as are the steps
    i_and_j: Matrix  # the steps along a row and down a column, as two columns
    slope: float
    intercept: float

    @property
    def height_mm(self) -> float:
        """Its place along its own normal."""
        normal = np.cross(*self.i_and_j.T)
        return float(self.origin @ normal / np.linalg.norm(normal))


@contextmanager
def blaming(file: File) -> Iterator[None]:
    """pydicom parses lazily and decodes through plug-ins, so damage can raise nearly anything."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())
        raise ValueError(f"{file.name} is damaged or cut short ({cause:.150})") from error


@dataclass(frozen=True)
class Damage:
    """A file that cannot be used. It matters only if it may belong to the series that is chosen."""

    error: ValueError
    file: File
    modality: str | None
    series_uid: str  # as much of it as could be read


def frames_of(file: File) -> list[Frame] | Damage:
    """The slices of a file. A report, a scout, a screenshot or a segmentation has none."""
    modality, series_uid = None, ""
    try:
        with blaming(file):
            header = file.read(pixels=False)
            modality, series_uid = header.get("Modality"), str(header.get("SeriesInstanceUID", ""))
            return _frames(file, header)
    except ValueError as error:
        with file.open(False) as stream:
            is_marked = stream.read(132)[128:] == b"DICM"
        return Damage(error, file, modality, series_uid) if is_marked or series_uid else []


def _frames(file: File, header: Dataset) -> list[Frame]:
    if "SeriesInstanceUID" not in header and "DirectoryRecordSequence" not in header:
        raise ValueError("it names no series")
    if header.get("Modality") not in _SCAN_MODALITIES or "LOCALIZER" in header.get("ImageType", ""):
        return []
    kind = UID(header.get("SOPClassUID") or "").name
    is_slice = kind.endswith(("CT Image Storage", "MR Image Storage"))
    if not is_slice and not ("Rows" in header and _value(header, 0, "ImageOrientationPatient")):
        return []
    if header.SamplesPerPixel != 1:
        return []
    count = int(header.get("NumberOfFrames") or 1)
    if count > MAX_SLICES or (count > 1 and "PerFrameFunctionalGroupsSequence" not in header):
        raise ValueError(f"it claims {count} frames, without a place for each")
    return [_frame(file, header, index) for index in range(count)]


def _frame(file: File, header: Dataset, index: int) -> Frame:
    def numbers(keyword: str, count: int) -> Matrix:
        values = np.array(_value(header, index, keyword) or [], float).ravel()
        if values.size != count or not np.isfinite(values).all():
            raise ValueError(f"its {keyword} is {values.tolist() or 'missing'}")
        return values

    to_ras = LPS_TO_RAS[:3, :3]
    directions = numbers("ImageOrientationPatient", 6).reshape(2, 3).T
    spacing = numbers("PixelSpacing", 2)[::-1]  # DICOM gives the gap between rows first
    if abs(np.linalg.norm(np.cross(*directions.T)) - 1) > 0.05 or spacing.min() <= 0:
        raise ValueError("its orientation or its pixel spacing is impossible")
    return Frame(
        file,
        header,
        index,
        (int(header.Rows), int(header.Columns)),
        to_ras @ numbers("ImagePositionPatient", 3),
        to_ras @ directions / np.linalg.norm(directions, axis=0) * spacing,
        float(_value(header, index, "RescaleSlope") or 1),
        float(_value(header, index, "RescaleIntercept") or 0),
    )


def _value(header: Dataset, index: int, keyword: str) -> Any:
    own = header.get("PerFrameFunctionalGroupsSequence", [])[index : index + 1]
    for groups in (*own, *header.get("SharedFunctionalGroupsSequence", [])):
        for item in groups.get(_FUNCTIONAL_GROUPS[keyword], []):
            if keyword in item:
                return item.get(keyword)
    return header.get(keyword)
