"""Reading scans, and reading and writing segmentations.

Each format has a module, which is imported, with its library, when it is first used. A reader's has
`read(path)`, and a writer's `write(export, path)`.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.io.export import NEEDS_DICOM, Export
from phnet.volume import Segmentation, Volume

READERS = {".nii.gz": "nifti", ".nii": "nifti"} | dict.fromkeys(
    (".nrrd", ".nhdr", ".mha", ".mhd"), "itk"
)
ONE_FILE_AN_ORGAN = "organs"
WRITERS = {  # each but the last is also its files' ending
    "nii.gz": "nifti",
    "nii": "nifti",
    "seg.nrrd": "seg_nrrd",
    "seg.dcm": "dicom.seg",
    "rtstruct.dcm": "dicom.rtstruct",
    ONE_FILE_AN_ORGAN: "organ_files",
}
_RESULT_ENDINGS = [f".{name}" for name in WRITERS if name != ONE_FILE_AN_ORGAN]


def read_volume(
    path: str | os.PathLike[str],
    *,
    series: str | None = None,
    modality: str | None = None,
    folders: Sequence[Path] = (),
) -> Volume:
    """Read NIfTI, NRRD, MetaImage or DICOM, with each voxel where Slicer would put it.

    DICOM is a folder, a zip file or a multi-frame file. Of several series, the one suitable one is
    taken: `series` picks by number, description or UID, and `modality` by "CT" or "MR". With
    `folders`, only the files directly in those are read.
    """
    with reading(path := Path(path)):
        if ending := file_ending(path):
            return _module(READERS[ending]).read(path)
        return _module("dicom.read").read(path, series, modality, folders)


def read_layers(
    path: str | os.PathLike[str], *, unique_names: bool = True
) -> tuple[Segmentation, ...]:
    """Read a `.seg.nrrd` or a label map, on the file's own grid. `Segmentation.on` moves a layer.

    There is at least one layer, and several only where segments overlap. Empty segments are kept,
    and a label without a name is `label_N`. A repeated name becomes `NAME_2`, `NAME_3` and so on,
    unless `unique_names` is false.
    """
    with reading(path := Path(path)):
        return _module("layers").read(path, unique_names)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns what goes wrong with a file into one message that names it."""
    if not os.path.exists(path):
        raise PHNetError(f"Cannot read {path}: there is no such file.")
    try:
        yield
    except (OSError, ValueError, PHNetError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        kind = type(error) if isinstance(error, PHNetError) else PHNetError
        raise kind(f"Cannot read {path}: {cause}.") from error


def write_segmentation(
    segmentation: Segmentation,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    scan: Volume | None = None,
    overwrite: bool = False,
) -> None:
    """Write in the format of `path`'s ending, or as a folder with `format="organs"`.

    DICOM results refer to their source, so they need the `scan` that was read from DICOM.
    """
    write_export(
        Export((segmentation,), getattr(scan, "series", None)), Path(path), format, overwrite
    )


def write_export(export: Export, path: Path, format: str | None, overwrite: bool) -> None:
    format = format or format_of(path)
    if format not in WRITERS:
        raise PHNetError(f"Cannot write {path}: its format must be one of {', '.join(WRITERS)}.")
    check_target(path, overwrite, folder=format == ONE_FILE_AN_ORGAN)
    with writing(path) as draft:
        _module(WRITERS[format]).write(export, draft)


def write_volume(volume: Volume, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a scan, or a map such as a model's doubt, as NIfTI."""
    check_volume_path(path := Path(path), overwrite)
    with writing(path) as draft:
        _module("nifti").write_volume(volume, draft)


def check_source_suits(source: Path, output: Path) -> None:
    if output.suffix.lower() == ".dcm" and file_ending(source):
        raise PHNetError(NEEDS_DICOM)


def check_volume_path(path: Path, overwrite: bool) -> None:
    if not _ending(path, (".nii", ".nii.gz")):
        raise PHNetError(f"Cannot write {path}: its name must end in .nii.gz or .nii.")
    check_target(path, overwrite)


def file_ending(path: Path) -> str | None:
    """The ending by which a file would be read. What has none is taken for DICOM."""
    return None if os.path.isdir(path) else _ending(path, READERS)


def files_of(path: Path) -> list[Path]:
    """A file, and if it is a detached header those that hold its voxels."""
    if READERS.get(file_ending(path) or "") != "itk" or not os.access(path, os.R_OK):
        return [path]
    from phnet.io.itk_checks import data_files

    return [path, *(file for file in data_files(path) if file != path and os.path.isfile(file))]


def format_of(path: Path) -> str | None:
    """The format that an output's ending stands for."""
    ending = _ending(path, _RESULT_ENDINGS)
    return ending and ending[1:]


def result_endings() -> str:
    """The endings that `format_of` knows, for a message: ".nii.gz, .nii, ... or .rtstruct.dcm"."""
    return f"{', '.join(_RESULT_ENDINGS[:-1])} or {_RESULT_ENDINGS[-1]}"


def _ending(path: Path, endings: Iterable[str]) -> str | None:
    return next((ending for ending in endings if path.name.lower().endswith(ending)), None)


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
