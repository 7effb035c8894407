"""Finding the scans among a user's inputs, and giving each result its place."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from phnet.batch.channels import FIRST, with_channels
from phnet.batch.records import read_record
from phnet.batch.search import scans_in
from phnet.errors import PHNetError
from phnet.files import protect_inputs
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
    channels: tuple[Path, ...]
    uncertainty: Path | None

    @property
    def inputs(self) -> list[Path]:
        return [*(self.folders or [self.source]), *self.channels]

    @property
    def outputs(self) -> list[Path]:
        return [self.target, self.uncertainty] if self.uncertainty else [self.target]


def find_jobs(
    inputs: Sequence[Path],
    output: Path,
    format: str,
    uncertainty: Path | None = None,
    numbered_channels: bool = False,
) -> list[Job]:
    """Every scan, in a fixed order, with a target in `output` that mirrors the inputs' tree.

    The folder `uncertainty` mirrors it too.
    """
    inputs = list(dict.fromkeys(Path(os.path.abspath(path)) for path in inputs))
    outputs = [output, uncertainty] if uncertainty else [output]
    for folder in outputs:
        if os.path.exists(folder) and not folder.is_dir():
            raise PHNetError(f"{folder} is a file, and the results need a folder.")
        protect_inputs(inputs, [folder])
    found = (scans_in(path, outputs) if path.is_dir() else [(path,)] for path in inputs)
    scans = {scan[0]: scan for some in found for scan in some}
    channels = with_channels(scans) if numbered_channels else dict.fromkeys(scans, ())
    sources = sorted(channels)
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
            channels[source],
            uncertainty and uncertainty / f"{stem}.nii.gz",
        )
        for source, name, stem in zip(sources, names, _stems(names, sources, channels), strict=True)
    ]
    for place, folder in enumerate(outputs):
        if any(folder.resolve().is_relative_to(path.resolve()) for path in inputs):
            for target in (job.outputs[place] for job in jobs):
                if target.exists() and read_record(target) is None:
                    raise PHNetError(f"{target} lies among the inputs and is no result of ours.")
    return jobs


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise PHNetError(f"--shard is K/N, with K from 1 to N; not {text!r}.")
    return int(match[1]), int(match[2])


def _stems(
    names: list[Path], sources: list[Path], channels: Mapping[Path, Sequence[Path]]
) -> Iterator[str]:
    """Names without their endings. Those that would then be alike keep them: ct_nii, ct_nrrd."""
    stems = []
    for name, source in zip(names, sources, strict=True):
        ending = "" if source.is_dir() else file_ending(source) or source.suffix
        text = name.as_posix()
        stem = text[: len(text) - len(ending)]
        stems.append(
            (stem.removesuffix(FIRST) if channels[source] else stem, ending.replace(".", "_"))
        )
    counts = Counter(stem.casefold() for stem, _ in stems)
    return distinct((s + (ending if counts[s.casefold()] > 1 else "") for s, ending in stems), 4096)
