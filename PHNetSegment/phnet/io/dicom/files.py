"""The DICOM files of a folder or a zip file. Nothing is unpacked onto the disk."""

from __future__ import annotations

import io
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, cast

import pydicom
from pydicom import Dataset

from phnet.files import is_visible
from phnet.io.limits import check_bytes

_MOST_FILES = 200_000
_HEADER_BYTES = 8192


@dataclass(frozen=True, eq=False)
class File:
    name: str
    open: Callable[[bool], IO[bytes]]  # told whether all of the file will be read

    def read(self, pixels: bool) -> Dataset:
        with self.open(pixels) as file:
            return pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)


def looks_like_dicom(file: IO[bytes]) -> bool:
    """By its marker, or for a file saved without a preamble by a first element of group 2 or 8."""
    start = file.read(132)
    return start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0")


@contextmanager
def dicom_files(path: Path, folders: Sequence[Path] = ()) -> Iterator[list[File]]:
    """Those in or under `path`; or, if `folders` are given, those directly in them."""
    if path.is_file() and path.suffix.lower() == ".zip":
        try:
            with zipfile.ZipFile(path) as archive:
                yield _dicom_only(_in_zip(archive))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise ValueError(f"the zip file is damaged, cut short or locked ({error})") from error
    elif path.is_file():
        yield _dicom_only([on_disk(path, path.name)])
    else:
        paths = sorted((p for f in folders for p in f.iterdir()) if folders else path.rglob("*"))
        top = os.path.commonpath(folders or [path])
        named = ((p, p.relative_to(top)) for p in paths if p.is_file())
        yield _dicom_only([on_disk(p, str(name)) for p, name in named if is_visible(name)])


def on_disk(path: Path, name: str) -> File:
    return File(name, lambda whole: path.open("rb"))


def _in_zip(archive: zipfile.ZipFile) -> list[File]:
    members = [m for m in archive.infolist() if not m.is_dir() and is_visible(Path(m.filename))]
    check_bytes(sum(member.file_size for member in members))

    def opened(member: zipfile.ZipInfo, whole: bool) -> IO[bytes]:
        """pydicom seeks, which a zip does slowly. A header needs only its own bytes unpacked."""
        if whole:
            return io.BytesIO(archive.read(member))
        return io.BufferedReader(cast(io.RawIOBase, archive.open(member)), _HEADER_BYTES)

    return [File(member.filename, partial(opened, member)) for member in members]


def _dicom_only(files: list[File]) -> list[File]:
    if len(files) > _MOST_FILES:
        raise ValueError(f"it holds {len(files):,} files, and the limit is {_MOST_FILES:,}")
    kept = []
    for candidate in files:
        with candidate.open(False) as file:
            if looks_like_dicom(file):
                kept.append(candidate)
    return kept


def sampled_slices(paths: list[Path]) -> dict[tuple[str, ...], set[str]]:
    """Of the first and the last of some files: the instances of each patient's series."""
    found: dict[tuple[str, ...], set[str]] = {}
    for path in {min(paths), max(paths)}:
        with suppress(Exception):  # a damaged file is reported when its folder is read
            header = on_disk(path, path.name).read(pixels=False)
            series = str(header.get("PatientID")), header.StudyInstanceUID, header.SeriesInstanceUID
            found.setdefault(series, set()).add(header.SOPInstanceUID)
    return found
