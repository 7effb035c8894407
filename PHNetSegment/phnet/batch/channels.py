"""A cohort's further channels, named as nnU-Net names them: CASE_0000, CASE_0001 and so on."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from phnet.io import file_ending

FIRST = "_0000"
NAMING = "In a batch, CASE_0000.nii.gz has CASE_0001.nii.gz beside it, and so on."


def with_channels(sources: Iterable[Path]) -> dict[Path, tuple[Path, ...]]:
    """Each scan with the files of its further channels, which are then no scans themselves."""
    found = {source: _further(source) for source in sources}
    taken = set(itertools.chain(*found.values()))
    return {source: further for source, further in found.items() if source not in taken}


def _further(source: Path) -> tuple[Path, ...]:
    cut = len(source.name) - len(file_ending(source) or "")
    stem, ending = source.name[:cut], source.name[cut:]
    if not ending or not stem.endswith(FIRST):
        return ()
    names = (f"{stem.removesuffix(FIRST)}_{n:04}{ending}" for n in itertools.count(1))
    return tuple(itertools.takewhile(os.path.exists, map(source.with_name, names)))
