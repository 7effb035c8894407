"""Reading a DICOM series, through pydicom."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phnet.errors import NoScanError
from phnet.io import READERS
from phnet.io.dicom.files import File, dicom_files
from phnet.io.dicom.frames import blaming
from phnet.io.dicom.pixels import stored_values
from phnet.io.dicom.series import Series, choose_series
from phnet.io.rescale import rescaled
from phnet.volume.stack import Evened

# Hospitals' files bend the standard in harmless ways, and a warning would quote the patient's data.
warnings.filterwarnings("ignore", module="pydicom")


@dataclass(frozen=True, eq=False)
class DicomVolume(Evened):
    """A scan that knows its source, so that DICOM results can refer to it."""

    series: Series


def read(
    path: Path, wanted: str | None, modality: str | None, folders: Sequence[Path] = ()
) -> DicomVolume:
    """Tilt stays in the matrix, as a shear. Uneven slices are interpolated to their finest gap."""
    with dicom_files(path, folders) as files:
        if not files and path.is_file() and path.suffix.lower() != ".zip":
            raise ValueError(
                f"it is no DICOM file, and has none of the endings {', '.join(READERS)}"
            )
        if not files:
            raise NoScanError("it holds no DICOM files")
        series = choose_series(files, wanted, modality)
        voxels = series.stack.evened(_voxels(series))
    return DicomVolume(voxels, series.stack.even_grid.ijk_to_ras, series.stack, series)


def _voxels(series: Series) -> NDArray[Any]:
    voxels: NDArray[Any] = np.empty(series.stack.grid.shape, np.int16)
    places: dict[File, list[int]] = {}
    for place, frame in enumerate(series.frames):
        places.setdefault(frame.file, []).append(place)
    for file, own in places.items():
        with blaming(file):
            stored = stored_values(file.read(pixels=True)).reshape(-1, *voxels.shape[1:])
            for place in own:
                frame = series.frames[place]
                values = rescaled(stored[frame.index], frame.slope, frame.intercept)
                if values.dtype.kind == "f" or np.abs(values).max() >= 2**15:
                    voxels = voxels.astype(np.float32, copy=False)
                voxels[place] = values
    return voxels
