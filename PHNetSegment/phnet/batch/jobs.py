"""Finding the scans among a user's inputs, and giving each result its place."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from phnet.errors import PHNetError
from phnet.io import ONE_FILE_AN_ORGAN, file_ending
from phnet.io.export import distinct


@dataclass(frozen=True)
class Job:
    """`name` is the source's path within the inputs' tree."""

    source: Path
    name: str
    target: Path
    named: bool  # by the user, and not merely come upon in a folder


def find_jobs(inputs: Sequence[Path], output: Path, format: str) -> list[Job]:
    """Every scan, in a fixed order, with a target in `output` that mirrors the inputs' tree."""
    inputs = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))
    if os.path.exists(output) and not output.is_dir():
        raise PHNetError(f"{output} is a file, and the results need a folder.")
    if any(_same(path, output) for path in inputs):
        raise PHNetError(f"{output} is an input. The results need a folder of their own.")
    sources = sorted(
        {s for path in inputs for s in (_scans_in(path, output) if path.is_dir() else [path])}
    )
    if not sources:
        raise PHNetError(f"There is no scan in {', '.join(map(str, inputs))}.")
    tops = [p if p.is_dir() and p not in sources else p.parent for p in inputs]
    try:
        top = Path(os.path.commonpath(tops))
    except ValueError as error:
        raise PHNetError("The inputs lie on several drives. Segment each drive's apart.") from error
    names = [source.relative_to(top) for source in sources]
    ending = "" if format == ONE_FILE_AN_ORGAN else f".{format}"
    jobs = [
        Job(source, name.as_posix(), output / (stem + ending), source in inputs)
        for source, name, stem in zip(sources, names, _stems(names, sources), strict=True)
    ]
    real = {os.path.realpath(path) for source in sources for path in (source, source.parent)}
    for job in jobs:
        if os.path.realpath(job.target) in real:
            raise PHNetError(f"{job.target} is an input, and no input is ever written over.")
    return jobs


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise PHNetError(f"--shard is K/N, with K from 1 to N; not {text!r}.")
    return int(match[1]), int(match[2])


def _scans_in(folder: Path, output: Path) -> Iterator[Path]:
    """Image files, zip files, and the folders that have DICOM files directly in them."""
    seen = {os.path.realpath(output)}
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        folders[:] = sorted(
            name
            for name in folders
            if name[0] != "." and os.path.realpath(Path(parent, name)) not in seen
        )
        paths = [Path(parent, name) for name in names if name[0] != "."]
        others = [p for p in paths if not (file_ending(p) or p.suffix.lower() == ".zip")]
        yield from (
            p for p in set(paths).difference(others) if not p.name.lower().endswith(".seg.nrrd")
        )
        if any(map(_is_dicom, others)):
            yield Path(parent)


def _is_dicom(path: Path) -> bool:
    from phnet.io.dicom.files import looks_like_dicom

    try:
        with path.open("rb") as file:
            return looks_like_dicom(file)
    except OSError:
        return True  # so that reading its folder reports the cause


def _stems(names: list[Path], sources: list[Path]) -> Iterator[str]:
    """Names without their endings. Those that would then be alike keep them: ct_nii, ct_nrrd."""
    stems = []
    for name, source in zip(names, sources, strict=True):
        ending = "" if source.is_dir() else file_ending(source) or source.suffix
        text = name.as_posix()
        stems.append((text[: len(text) - len(ending)], ending.replace(".", "_")))
    counts = Counter(stem.casefold() for stem, _ in stems)
    return distinct((s + (ending if counts[s.casefold()] > 1 else "") for s, ending in stems), 4096)


def _same(first: Path, second: Path) -> bool:
    return os.path.realpath(first) == os.path.realpath(second)
