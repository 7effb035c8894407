"""How well two masks agree, on their own grid and in millimetres."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

from phnet.volume import Grid, box_around

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Agreement:
    dice: float  # from 0 to 100
    hd95_mm: float


def compare(result: Mask, reference: Mask, grid: Grid) -> Agreement | None:
    """Dice, and the larger of the two directions' 95th percentiles of surface distance.

    An organ that only one mask has gets Dice 0 and the scan's diagonal. None if neither has it.
    """
    box = box_around(result | reference)
    if box is None:
        return None
    result, reference = result[box], reference[box]
    if not (result.any() and reference.any()):
        return Agreement(0, float(np.linalg.norm(grid.extent_mm)))
    dice = 200 * (result & reference).sum() / (result.sum() + reference.sum())
    ours, theirs = _surface_mm(result, grid), _surface_mm(reference, grid)
    distances = KDTree(theirs).query(ours)[0], KDTree(ours).query(theirs)[0]
    return Agreement(float(dice), float(max(np.percentile(d, 95) for d in distances)))


def _surface_mm(mask: Mask, grid: Grid) -> NDArray[np.float64]:
    return np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ grid.index_to_ras[:3, :3].T
