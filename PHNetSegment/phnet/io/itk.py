"""Reading NRRD and MetaImage, through SimpleITK."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import SimpleITK

from phnet.io import itk_checks
from phnet.io.limits import check_extent, check_size
from phnet.volume import LPS_TO_RAS, Grid, Volume

_PATIENT_SPACES = ("left-posterior-superior", "right-anterior-superior", "left-anterior-superior")


class _Voxels:
    """Lets an array take over an image's memory. SimpleITK's own view dies with its image."""

    def __init__(self, image: SimpleITK.Image) -> None:
        self._image, view = image, SimpleITK.GetArrayViewFromImage(image)
        self.__array_interface__ = view.__array_interface__ | {"data": (view.ctypes.data, False)}


def read(path: Path) -> Volume:
    return read_components(path, as_scan=True)[0][0]


def read_components(path: Path, as_scan: bool = False) -> tuple[list[Volume], dict[str, str]]:
    """A volume for each of a voxel's values, and the header's fields.

    Unlike a scan, a segmentation may have layers, and be cropped to one slice or one voxel.
    """
    with _opened(path) as reader:
        one_voxel = SimpleITK.Image([1, 1], reader.GetPixelID())
        values, value_bytes = reader.GetNumberOfComponents(), one_voxel.GetSizeOfPixelComponent()
        size = reader.GetSize()
        if as_scan:
            check_size(size, values, value_bytes)
        else:
            check_size([*(max(n, 2) for n in size[:3]), *size[3:]], 1, values * value_bytes)
        space = reader.HasMetaDataKey("NRRD_space") and reader.GetMetaData("NRRD_space")
        if _kind(path) == "NRRD" and space not in _PATIENT_SPACES:
            raise ValueError("it names no patient space, so left and right are unknown")
        header = itk_checks.header_of(path)
        check_extent(grid := _grid(reader, itk_checks.mm_per_unit(header)))
        itk_checks.check_compressed(path, header)
        image = reader.Execute()
    voxels = np.asarray(_Voxels(image)).reshape(*grid.shape, values)
    return [Volume(voxels[..., n], grid.ijk_to_ras) for n in range(values)], _fields(reader)


def read_fields(path: Path) -> dict[str, str]:
    with _opened(path) as reader:
        return _fields(reader)


@contextmanager
def _opened(path: Path) -> Iterator[SimpleITK.ImageFileReader]:
    """A reader that has read the header."""
    reader, kind = SimpleITK.ImageFileReader(), _kind(path)
    reader.SetImageIO("NrrdImageIO" if kind == "NRRD" else "MetaImageIO")
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        yield reader
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1]
        raise ValueError(f"it is damaged, cut short, or no {kind} file ({cause:.150})") from error


def _kind(path: Path) -> str:
    return "NRRD" if path.suffix.lower() in (".nrrd", ".nhdr") else "MetaImage"


def _fields(reader: SimpleITK.ImageFileReader) -> dict[str, str]:
    return {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}


def _grid(reader: SimpleITK.ImageFileReader, mm_per_unit: float) -> Grid:
    axes = np.reshape(reader.GetDirection(), (reader.GetDimension(), -1)) * reader.GetSpacing()
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3, :3], ijk_to_lps[:3, 3] = axes[:3, :3], reader.GetOrigin()[:3]
    ijk_to_lps[:3] *= mm_per_unit
    return Grid(reader.GetSize()[2::-1], LPS_TO_RAS @ ijk_to_lps)
