"""A case's files, and a case once it is read."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.io import file_ending
from phnet.volume import Segmentation, Volume

MASK_WORD = "segs?|segmentations?|segments|labels?|labelmap|masks?"  # a pattern


@dataclass(frozen=True)
class Case:
    """Its masks are one label map, one `.seg.nrrd`, or a file for each organ."""

    name: str
    scan_paths: tuple[Path, ...]  # one a channel
    mask_paths: tuple[Path, ...]
    group: str = ""  # the patient, if that is known

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.scan_paths + self.mask_paths


@dataclass
class Listing:
    """The cases that were found, and what is wrong with the files that make no case."""

    cases: list[Case] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Labelled:
    """The scan and its mask are upright and on one grid."""

    scan: Volume
    channels: tuple[Volume, ...]
    mask: Segmentation
    uncontoured: frozenset[str] = frozenset()  # organs of which the mask says nothing
    ignored: NDArray[np.bool_] | None = None  # voxels of which it says nothing
    overlaps: tuple[tuple[str, str], ...] = ()  # an organ, and one that it took voxels from


def fingerprint(scan: Volume) -> str:
    """The same for an upright scan in any file. Nothing can be read back from it."""
    return hashlib.sha256(scan.voxels[::2, ::3, ::3].astype(np.float32).tobytes()).hexdigest()[:16]


def stem(path: Path) -> str:
    """A file's name without `.nii.gz`, `.seg.nrrd` or the like."""
    return re.sub(r"(?i)\.seg$", "", path.name[: -len(file_ending(path) or path.suffix)])


def holds_segments(path: Path) -> bool:
    return path.name.lower().endswith(".seg.nrrd")


@contextmanager
def naming(case: Case) -> Iterator[None]:
    try:
        yield
    except PHNetError as error:
        raise PHNetError(f"{case.name}: {error}") from error
