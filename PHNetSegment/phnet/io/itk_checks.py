"""What ITK's NRRD and MetaImage readers pass over: units, and the checksum of compressed voxels."""

from __future__ import annotations

import glob
import os
import re
import zlib
from pathlib import Path

from isal import isal_zlib

from phnet.io.limits import check_bytes

_MM_PER_UNIT = {"": 1, "mm": 1, "cm": 10, "m": 1000, "um": 0.001, "micron": 0.001, "microns": 0.001}
_HEADER_END = re.compile(rb"\r?\n\r?\n|ElementDataFile *=.*\n")
_PIECE = 1 << 22


def header_of(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(_PIECE)
    end = _HEADER_END.search(start)
    return start[: end.end()] if end else start


def mm_per_unit(header: bytes) -> float:
    units = set(re.findall(r'"(.*?)"', _field(header, "space units").lower())) or {""}
    if len(units) > 1 or not units <= _MM_PER_UNIT.keys():
        raise ValueError(f"its space units are {sorted(units)}, and not one of mm, cm, m or um")
    return _MM_PER_UNIT[units.pop()]


def data_files(path: Path) -> list[Path]:
    """The files with the voxels. A detached header has a name, a list or a numbered pattern."""
    name = _field(header_of(path), "data ?file|ElementDataFile")
    if name.upper() in ("", "LOCAL"):
        return [path]
    names = [name]
    if listed := re.fullmatch(r"(?i)LIST( +\w+)?", name):
        after = re.split(rf"(?m)[:=] +{listed[0]}\s*$", os.fsdecode(path.read_bytes()))[-1]
        names = [line.strip() for line in after.splitlines() if line.strip()]
    elif numbered := re.fullmatch(r"(.*)%\d*[diu](.*?)( +-?\d+)*", name):
        pattern = f"{glob.escape(numbered[1])}*{glob.escape(numbered[2])}"
        names = glob.glob(pattern, root_dir=path.parent)  # noqa: PTH207 - it may be absolute
    return sorted(path.parent / name for name in names)


def check_compressed(path: Path, header: bytes) -> None:
    """ITK stops once it has enough voxels, so it never reaches the checksum of a damaged file."""
    if _field(header, "encoding|CompressedData").lower() not in ("gz", "gzip", "true"):
        return
    files = data_files(path)
    if len(files) != 1 or not (data := files[0]).is_file():
        return  # a file a slice, or a missing one, which ITK reports
    stream, size = isal_zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with data.open("rb") as file:
        file.seek(len(header) if data == path else 0)
        try:
            while not stream.eof and (packed := stream.unconsumed_tail or file.read(_PIECE)):
                check_bytes(size := size + len(stream.decompress(packed, _PIECE)))
            stream.flush()
        except isal_zlib.error as error:  # type: ignore[misc]
            raise ValueError(f"it is damaged ({error})") from error
    if not stream.eof:
        raise ValueError("it is damaged or cut short")


def _field(header: bytes, names: str) -> str:
    found = re.search(rf"(?mi)^(?:{names}) *[:=] +(.*?)\s*$", header.decode(errors="replace"))
    return found[1] if found else ""
