"""Sorting slices into series, choosing one, and checking that it is whole."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from phnet.errors import NoScanError
from phnet.io.dicom.files import File
from phnet.io.dicom.frames import Frame, frames_of
from phnet.io.limits import check_extent, check_size
from phnet.volume.stack import Stack

_LEAST_SLICES = 3
_SAME_PLACE_MM = 0.01
_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one size, in order along their normal."""

    frames: tuple[Frame, ...]

    @property
    def header(self) -> Dataset:
        return self.frames[0].header

    @cached_property
    def stack(self) -> Stack:
        first, origins = self.frames[0], np.array([frame.origin for frame in self.frames])
        return Stack.at((len(self.frames), *first.shape), first.i_and_j, origins)

    @property
    def names(self) -> list[str]:
        """What a user may call it."""
        keywords = "SeriesNumber", "SeriesDescription", "SeriesInstanceUID"
        return [str(self.header.get(keyword, "")) for keyword in keywords]

    def __str__(self) -> str:
        number, description, uid = self.names
        return (
            f"{number}: {self.header.Modality}, {len(self.frames)} slices, {description!r}, {uid}"
        )


def choose_series(files: Iterable[File], wanted: str | None, modality: str | None) -> Series:
    found = _sorted_into_series(frame for file in files for frame in frames_of(file))
    suitable = [
        series
        for series in found
        if (modality is None or series.header.Modality == modality)
        and (wanted is None or wanted.strip().casefold() in map(str.casefold, series.names))
    ]
    if len(suitable) == 1:
        return _checked(suitable[0])
    listing = "".join(f"\n  {series}" for series in suitable or found)
    if suitable:
        raise ValueError(f"it holds {len(suitable)} series. Choose one with --series:{listing}")
    kind = " ".join(filter(None, (modality, "series", wanted)))
    others = f". It holds:{listing}" if found else f" of {_LEAST_SLICES} or more slices"
    raise NoScanError(f"it holds no {kind}{others}")


def _sorted_into_series(frames: Iterable[Frame]) -> list[Series]:
    """A scanner may put a key image of another plane or size into a series, so those are split."""
    groups: dict[tuple[object, ...], list[list[Frame]]] = {}
    for frame in frames:
        planes = groups.setdefault((frame.header.SeriesInstanceUID, frame.shape), [])
        same = (
            p for p in planes if np.abs(p[0].i_and_j - frame.i_and_j).max() * max(frame.shape) < 0.5
        )
        if (plane := next(same, None)) is None:
            planes.append(plane := [])
        plane.append(frame)
    stacks = [
        plane for planes in groups.values() for plane in planes if len(plane) >= _LEAST_SLICES
    ]
    return [Series(tuple(sorted(stack, key=lambda frame: frame.height_mm))) for stack in stacks]


def _checked(series: Series) -> Series:
    frames = series.frames
    check_size((*frames[0].shape[::-1], len(frames)), 1, 4)
    gaps = np.diff([frame.height_mm for frame in frames])
    pairs = [f"{_name(a)} and {_name(b)}" for a, b in itertools.pairwise(frames)]
    if doubled := [pairs[n] for n in np.flatnonzero(gaps < _SAME_PLACE_MM)]:
        raise ValueError(f"slices are doubled, in the same place: {_some(doubled)}")
    if holes := [f"{gaps[n]:.4g} mm between {pairs[n]}" for n in _holes(frames, gaps)]:
        raise ValueError(f"slices are missing: {_some(holes)}")
    stack = series.stack
    on_line = np.outer(stack.places, stack.grid.ijk_to_ras[:3, 2]) + frames[0].origin
    off_mm = np.linalg.norm(on_line - [frame.origin for frame in frames], axis=1)
    if off_mm.max() > stack.grid.spacing_mm[1:].min() / 2:
        name = _name(frames[off_mm.argmax()])
        raise ValueError(f"its slices are not in one line: {name} is {off_mm.max():.3g} mm off")
    check_extent(stack.grid)
    check_size(stack.even_grid.shape[::-1], 1, 4)
    return series


def _holes(frames: tuple[Frame, ...], gaps: np.ndarray) -> list[int]:
    """The gaps that are too wide to be a change of the scanner's step.

    A wide gap is a hole if the slices' numbers skip there too, or if it is wider than the gaps on
    both of its sides.
    """
    numbers = [int(frame.header.get("InstanceNumber") or 0) + frame.index for frame in frames]
    steps = np.abs(np.diff(numbers))
    skipped = (steps > steps.min()) & np.isclose(gaps / gaps.min() * steps.min(), steps, rtol=0.1)
    beside = np.maximum(np.append(gaps[1:], 0), np.insert(gaps[:-1], 0, 0))
    return np.flatnonzero((gaps > 1.5 * beside) | (skipped & (gaps > 1.5 * gaps.min()))).tolist()


def _name(frame: Frame) -> str:
    several = "PerFrameFunctionalGroupsSequence" in frame.header
    return f"frame {frame.index + 1} of {frame.file.name}" if several else frame.file.name


def _some(items: list[str]) -> str:
    more = f"; and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return "; ".join(items[:_SHOWN]) + more
