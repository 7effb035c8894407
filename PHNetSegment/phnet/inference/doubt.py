"""Where a model is unsure, from the lead that its best class has over the second."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from phnet.inference.clean_up import Finding
from phnet.inference.decision import Decision
from phnet.organs import Organ
from phnet.volume import NOWHERE, Box, Float3, Grid, Region, Volume, box_around
from phnet.volume.resample import parts_reached, regrid, resample, rotate

_DOUBTLESS_LEAD = 7  # past this, doubt rounds to 0
# Lengths are in the network's voxels, so that they suit a hippocampus as they do a liver.
_CELL = 2.0  # doubt is averaged over twice this, in which an organ's thin rim fades
_NEAR = 5
_APART = 9
_SADDLE = 0.75  # of a peak: if the doubt stays above this on the way to a worse one, they are one
_SADDLE_CELLS = 12  # how far that way is followed
_LEAST_SCORE = 0.3
_DROPPED = 0.5  # the least doubt of a piece that the clean-up took from an organ
_MOST_PLACES = 50


@dataclass(frozen=True)
class Place:
    """The middle of a blob of doubt. `score` is the mean doubt around it, from 0 to 1."""

    ras: Float3
    organ: str
    score: float


@dataclass(frozen=True)
class Doubt:
    """`volume` lies on the network's grid: 0 is sure, and 255 a tie between two classes.

    `places` are worth a look, and the worst is first.
    """

    volume: Volume
    places: tuple[Place, ...]
    region: Region | None = None

    def on(self, grid: Grid) -> Volume:
        """The 8-bit doubt, interpolated onto a grid such as the scan's."""
        result = Volume(np.zeros(grid.shape, np.uint8), grid.ijk_to_ras)
        if (around := box_around(self.volume.voxels, margin=1)) is None:
            return result
        coarse, upright = self.volume.cropped(around), result.upright()
        if not upright.grid.is_parallel_to(coarse.grid):  # turned once, so that the parts agree
            turned = upright.grid.respaced(coarse.grid.spacing_mm).widened(1)
            box = turned.box_covering(coarse.grid, margin=1)
            if not all(turned.cropped(box).shape):
                return result
            continued = Volume(np.pad(coarse.voxels, 2, "edge"), coarse.grid.widened(2).ijk_to_ras)
            coarse = rotate(continued, turned.cropped(box))
        for part in parts_reached(coarse, upright):
            values = regrid(coarse, part.grid).voxels.round()
            wanted = self.region.holds(part.grid) if self.region else True
            np.copyto(part.voxels, values, casting="unsafe", where=wanted)
        return result


def find_doubt(
    decision: Decision,
    findings: Sequence[Finding],
    grid: Grid,
    organs: dict[int, Organ],
    region: Region | None,
) -> Doubt:
    """Doubt counts near what an organ won, and anywhere for an organ that was not found."""
    doubt, owners = np.zeros(grid.shape, np.uint8), np.zeros(grid.shape, np.uint8)
    reach = np.ceil(_NEAR * _voxel_mm(grid) / grid.spacing_mm).astype(int)
    by_organ = {finding.organ: finding for finding in findings}
    for index, organ in organs.items():
        finding = by_organ.get(organ)
        if finding and finding.kept().any():
            box, near = _near(finding, reach, grid)
        else:
            near = (decision.likeliest == index) & (decision.lead < _DOUBTLESS_LEAD)
            box = box_around(near) or NOWHERE
            near = near[box]
        lead = decision.lead[box]
        near &= lead < _DOUBTLESS_LEAD
        doubt[box][near] = np.round(510 / (1 + np.exp(lead[near])))
        # A rival that was not asked for leaves its doubt to the organ beside it.
        owners[box][near & ((decision.likeliest[box] == index) | (owners[box] == 0))] = index
        if finding:
            dropped, part = finding.won() & ~finding.kept(), doubt[finding.box]
            part[dropped] = np.maximum(part[dropped], round(255 * _DROPPED))
            owners[finding.box][dropped] = index
    if region:
        doubt *= region.holds(grid)
    volume = Volume(doubt, grid.ijk_to_ras)
    places = tuple(Place(ras, organs[owners[at]].name, score) for at, ras, score in _peaks(volume))
    return Doubt(volume, places, region)


def _voxel_mm(grid: Grid) -> float:
    return float(np.cbrt(grid.spacing_mm.prod()))


def _near(finding: Finding, reach: NDArray[np.int_], grid: Grid) -> tuple[Box, NDArray[np.bool_]]:
    """A box, and its voxels that are within `reach` of those that an organ won."""
    sides = list(zip(finding.box, reach, grid.shape, strict=True))
    pads = [(min(n, part.start), min(n, size - part.stop)) for part, n, size in sides]
    near = np.pad(finding.won(), pads)
    for axis, steps in enumerate(reach):
        lines = np.moveaxis(near, axis, 0)
        for _ in range(steps):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    box = (slice(p.start - a, p.stop + b) for p, (a, b) in zip(finding.box, pads, strict=True))
    return tuple(box), near


def _peaks(doubt: Volume) -> Iterator[tuple[tuple[int, ...], Float3, float]]:
    """The index, RAS and height of the averaged doubt's peaks: the highest first, and apart."""
    if (around := box_around(doubt.voxels, margin=round(4 * _CELL))) is None:
        return
    voxel_mm, grid = _voxel_mm(doubt.grid), doubt.grid
    cells = grid.cropped(around).respaced(np.maximum(_CELL * voxel_mm, grid.spacing_mm))
    averaged = resample(doubt, cells)
    mean = averaged.voxels / 255
    taken: list[NDArray[np.float64]] = []
    for peak in _summits(mean):
        box = grid.box_covering(cells.cropped(tuple(slice(n, n + 1) for n in peak)), margin=1)
        merit = doubt.voxels[box] * resample(averaged, grid.cropped(box)).voxels
        worst = np.unravel_index(merit.argmax(), merit.shape)
        at = tuple(int(part.start + n) for part, n in zip(box, worst, strict=True))
        ras = (grid.index_to_ras @ (*at, 1))[:3]
        if merit.any() and all(np.linalg.norm(ras - other) >= _APART * voxel_mm for other in taken):
            taken.append(ras)
            yield at, tuple(ras.tolist()), float(mean[peak])
            if len(taken) == _MOST_PLACES:
                return


def _summits(mean: NDArray[np.float32]) -> Iterator[tuple[int, ...]]:
    """The highest cell of each blob, from the highest blob down."""
    peaks = np.argwhere((mean >= _LEAST_SCORE) & (mean == ndimage.maximum_filter(mean, 3)))
    passed = np.zeros(mean.shape, bool)
    for peak in sorted(map(tuple, peaks), key=lambda peak: -mean[peak]):
        box = tuple(slice(max(n - _SADDLE_CELLS, 0), n + _SADDLE_CELLS + 1) for n in peak)
        blobs, _ = ndimage.label(mean[box] >= _SADDLE * mean[peak])
        own = blobs == blobs[tuple(n - part.start for n, part in zip(peak, box, strict=True))]
        if not passed[box][own].any() and mean[box][own].max() == mean[peak]:
            yield peak
        passed[peak] = True
