"""Sorting slices into series, choosing one, and checking that it is whole."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from pydicom import Dataset
from scipy import ndimage

from phnet.errors import NoScanError
from phnet.io.dicom.files import File
from phnet.io.dicom.frames import Damage, Frame, frames_of
from phnet.io.limits import check_extent, check_size
from phnet.volume.stack import Stack

_LEAST_SLICES = 3
_SAME_PLACE_MM = 0.01
_SHOWN = 5


@dataclass(frozen=True, eq=False)
class Series:
    """Parallel slices of one size, in order along their normal."""

    frames: tuple[Frame, ...]
    part: int | None = None  # where several share a UID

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
        number, description, uid = (str(self.header.get(keyword) or "") for keyword in keywords)
        return [f"{number}.{self.part}" if self.part else number, description, uid, number]

    def __str__(self) -> str:
        number, description, uid, _ = self.names
        return (
            f"{number}: {self.header.Modality}, {len(self.frames)} slices, {description!r}, {uid}"
        )


def choose_series(files: Iterable[File], wanted: str | None, modality: str | None) -> Series:
    read = [frames_of(file) for file in files]
    damaged = [one for one in read if isinstance(one, Damage)]
    found = _sorted_into_series(frame for one in read if isinstance(one, list) for frame in one)
    suitable = [
        series
        for series in found
        if (modality is None or series.header.Modality == modality)
        and (wanted is None or wanted.strip().casefold() in map(str.casefold, series.names))
    ]
    if len(suitable) == 1:
        (series,) = suitable
        _refuse(damage for damage in damaged if _may_belong(damage, series))
        return _checked(series)
    listing = "".join(f"\n  {series}" for series in suitable or found)
    if suitable:
        raise ValueError(f"it holds {len(suitable)} series. Choose one with --series:{listing}")
    _refuse(damage for damage in damaged if modality is None or damage.modality in (None, modality))
    kind = " ".join(filter(None, (modality, "series", wanted)))
    others = f". It holds:{listing}" if found else f" of {_LEAST_SLICES} or more slices"
    raise NoScanError(f"it holds no {kind}{others}")


def _refuse(damaged: Iterable[Damage]) -> None:
    for damage in damaged:
        raise damage.error


def _may_belong(damage: Damage, series: Series) -> bool:
    if damage.series_uid:
        return series.header.SeriesInstanceUID.startswith(damage.series_uid)
    return Path(damage.file.name).parent in {Path(f.file.name).parent for f in series.frames}


def _sorted_into_series(frames: Iterable[Frame]) -> list[Series]:
    """One UID may cover key images of another plane or size, or several phases. Those are parts."""
    by_uid: dict[str, list[list[Frame]]] = {}
    for frame in frames:
        planes = by_uid.setdefault(str(frame.header.SeriesInstanceUID), [])
        if (plane := next((p for p in planes if _alike(p[0], frame)), None)) is None:
            planes.append(plane := [])
        plane.append(frame)
    found = []
    for planes in by_uid.values():
        stacks = [s for plane in planes for s in _phases(plane) if len(s) >= _LEAST_SLICES]
        for part, stack in enumerate(sorted(stacks, key=len, reverse=True), 1):
            ordered = tuple(sorted(stack, key=lambda frame: frame.height_mm))
            found.append(Series(ordered, part if len(stacks) > 1 else None))
    return found


def _alike(first: Frame, second: Frame) -> bool:
    drift_mm = np.abs(first.i_and_j - second.i_and_j).max() * max(first.shape)
    return first.shape == second.shape and bool(drift_mm < 0.5)


def _phases(frames: list[Frame]) -> list[list[Frame]]:
    """The acquisitions apart, if most places were scanned more than once."""
    by_number: dict[str, list[Frame]] = {}
    for frame in frames:
        by_number.setdefault(str(frame.header.get("AcquisitionNumber")), []).append(frame)
    places = {round(frame.height_mm, 1) for frame in frames}
    repeated = len(frames) >= 1.5 * len(places)
    whole = all(len(phase) >= _LEAST_SLICES for phase in by_number.values())
    return [by_number[number] for number in sorted(by_number)] if repeated and whole else [frames]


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

    A wide gap is a hole if the slices' numbers skip there too, or if the step does not stay as
    wide for three gaps.
    """
    numbers = [int(frame.header.get("InstanceNumber") or 0) + frame.index for frame in frames]
    steps = np.abs(np.diff(numbers))
    skipped = (steps > steps.min()) & np.isclose(gaps / gaps.min() * steps.min(), steps, rtol=0.1)
    beside = np.maximum(ndimage.grey_opening(gaps, 3, mode="constant"), gaps.min())
    return np.flatnonzero((gaps > 1.5 * beside) | (skipped & (gaps > 1.5 * gaps.min()))).tolist()


def _name(frame: Frame) -> str:
    several = "PerFrameFunctionalGroupsSequence" in frame.header
    return f"frame {frame.index + 1} of {frame.file.name}" if several else frame.file.name


def _some(items: list[str]) -> str:
    more = f"; and {len(items) - _SHOWN} more" if len(items) > _SHOWN else ""
    return "; ".join(items[:_SHOWN]) + more
