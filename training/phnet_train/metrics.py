"""How well two masks agree, on their own grid and in millimetres.

A surface is the centres of a mask's voxels that share a face with its outside.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from phnet.model.description import Accuracy
from phnet.volume import Grid, box_around
from phnet.volume.pieces import pieces_of

Mask = NDArray[np.bool_]

TOLERANCE_MM = 1.0


@dataclass(frozen=True)
class Agreement:
    """The first four are percentages."""

    dice: float
    iou: float
    surface_dice: float  # the share of both surfaces that is within the tolerance of the other
    nvd: float  # |result's volume - reference's| / reference's; NaN if the reference is empty
    hd_mm: float
    hd95_mm: float  # the larger of the two directions' 95th percentiles


@dataclass(frozen=True)
class Detection:
    """Counts of connected pieces. One is found, or is no false alarm, if any voxel of it agrees."""

    pieces: int = 0
    pieces_found: int = 0
    false_alarms: int = 0


def detect(result: Mask, reference: Mask) -> Detection:
    counts = []
    for mask, other in ((reference, result), (result, reference)):
        pieces = pieces_of(mask)
        met = np.count_nonzero(np.bincount(pieces[other[mask]]))
        counts.append((int(pieces.max(initial=0)), int(met)))
    (count, found), (alarms, right) = counts
    return Detection(count, found, alarms - right)


def compare(
    result: Mask, reference: Mask, grid: Grid, tolerance_mm: float = TOLERANCE_MM
) -> Agreement | None:
    """An organ that one mask lacks gets 0 and the scan's diagonal. None if both lack it."""
    box = box_around(result | reference)
    if box is None:
        return None
    result, reference = result[box], reference[box]
    ours, theirs, both = (int(np.count_nonzero(m)) for m in (result, reference, result & reference))
    nvd = 100 * abs(ours - theirs) / theirs if theirs else math.nan
    if not (ours and theirs):
        diagonal = float(np.linalg.norm(grid.extent_mm))
        return Agreement(0, 0, 0, nvd, diagonal, diagonal)
    first, second = _surface_mm(result, grid), _surface_mm(reference, grid)
    directions = _distances(first, second), _distances(second, first)
    distances = np.concatenate(directions)
    return Agreement(
        dice=200 * both / (ours + theirs),
        iou=100 * both / (ours + theirs - both),
        surface_dice=100 * float(np.mean(distances <= tolerance_mm + 1e-4)),  # headers are rounded
        nvd=nvd,
        hd_mm=float(distances.max()),
        hd95_mm=float(max(np.percentile(direction, 95) for direction in directions)),
    )


def mean_dice(organs: Iterable[Accuracy]) -> float:
    return fmean(organ.dice for organ in organs)


def _surface_mm(mask: Mask, grid: Grid) -> NDArray[np.float64]:
    inner = np.zeros_like(mask)  # by slices, which is far quicker than scipy's erosion
    core = inner[1:-1, 1:-1, 1:-1]
    np.logical_and(mask[2:, 1:-1, 1:-1], mask[:-2, 1:-1, 1:-1], out=core)
    core &= mask[1:-1, 2:, 1:-1] & mask[1:-1, :-2, 1:-1]
    core &= mask[1:-1, 1:-1, 2:] & mask[1:-1, 1:-1, :-2]
    indices = np.unravel_index(np.flatnonzero(mask > inner), mask.shape)
    return np.column_stack(indices) @ grid.index_to_ras[:3, :3].T


def _distances(points: NDArray[np.float64], to: NDArray[np.float64]) -> NDArray[np.float64]:
    return KDTree(to, balanced_tree=False).query(points, workers=-1)[0]
