"""Finding the scans among a user's inputs, and giving each result its place."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from phnet.batch.records import read_record
from phnet.batch.search import scans_in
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
    folders: tuple[Path, ...]  # of a DICOM scan: `source`, and any others that it spreads over


def find_jobs(inputs: Sequence[Path], output: Path, format: str) -> list[Job]:
    """Every scan, in a fixed order, with a target in `output` that mirrors the inputs' tree."""
    inputs = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))
    if os.path.exists(output) and not output.is_dir():
        raise PHNetError(f"{output} is a file, and the results need a folder.")
    if any(_same(path, output) for path in inputs):
        raise PHNetError(f"{output} is an input. The results need a folder of their own.")
    found = (scans_in(path, output) if path.is_dir() else [(path,)] for path in inputs)
    scans = {scan[0]: scan for some in found for scan in some}
    sources = sorted(scans)
    if not sources:
        raise PHNetError(f"There is no scan in {', '.join(map(str, inputs))}.")
    tops = [p if p.is_dir() and p not in scans else p.parent for p in inputs]
    try:
        top = Path(os.path.commonpath(tops))
    except ValueError as error:
        raise PHNetError("The inputs lie on several drives. Segment each drive's apart.") from error
    names = [source.relative_to(top) for source in sources]
    ending = "" if format == ONE_FILE_AN_ORGAN else f".{format}"
    named = set(inputs)
    jobs = [
        Job(
            source,
            name.as_posix(),
            output / (stem + ending),
            source in named,
            scans[source] if source.is_dir() else (),
        )
        for source, name, stem in zip(sources, names, _stems(names, sources), strict=True)
    ]
    real = {os.path.realpath(path) for source in sources for path in (source, source.parent)}
    within = any(output.resolve().is_relative_to(path.resolve()) for path in inputs)
    for job in jobs:
        if within and job.target.exists() and read_record(job.target) is None:
            raise PHNetError(f"{job.target} lies among the inputs and is no result of ours.")
        if os.path.realpath(job.target) in real:
            raise PHNetError(f"{job.target} is an input, and no input is ever written over.")
    return jobs


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise PHNetError(f"--shard is K/N, with K from 1 to N; not {text!r}.")
    return int(match[1]), int(match[2])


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
