"""Reading scans and writing segmentations. A file's ending picks its format.

Each format has a module with `read` and `write`, which is imported, with its library, on use.
"""

from __future__ import annotations

import importlib
import os
from pathlib import Path
from types import ModuleType

from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.volume import Segmentation, Volume

_READERS = {".nii.gz": "nifti", ".nii": "nifti", ".nrrd": "nrrd"}
_WRITERS = {".nii.gz": "nifti", ".nii": "nifti", ".seg.nrrd": "nrrd"}


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a NIfTI or NRRD file, with each voxel where Slicer would put it."""
    path = Path(path)
    if not os.path.isfile(path):
        cause = "it is a folder" if os.path.isdir(path) else "there is no such file"
        raise PHNetError(f"Cannot read {path}: {cause}.")
    reader = _module(_format(path, _READERS, "read"))
    try:
        volume: Volume = reader.read(path)
    except (OSError, ValueError, PHNetError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise PHNetError(f"Cannot read {path}: {cause}.") from error
    return volume


def write_segmentation(
    segmentation: Segmentation, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a NIfTI label map, or a Slicer `.seg.nrrd` with names, colours and codes."""
    path = Path(path)
    writer = _module(output_format(path))
    check_target(path, overwrite)
    with writing(path) as draft:
        writer.write(segmentation, draft)


def output_format(path: Path) -> str:
    """The format that `path` would be written in. Raises if there is none."""
    return _format(path, _WRITERS, "write")


def _format(path: Path, formats: dict[str, str], verb: str) -> str:
    for ending, name in formats.items():
        if path.name.lower().endswith(ending):
            return name
    raise PHNetError(f"Cannot {verb} {path}: its name must end in one of {', '.join(formats)}.")


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
