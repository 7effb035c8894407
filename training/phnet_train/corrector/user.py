"""Where a simulated user clicks."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from phnet.correction import Click
from phnet.correction.edit import click_at
from phnet.volume import Grid, Volume, box_around


def largest_error(
    mask: NDArray[np.bool_], truth: NDArray[np.bool_], grid: Grid
) -> tuple[Volume, bool] | None:
    """The largest connected piece that is missing or spilt, and whether it is missing."""
    box = box_around(mask != truth)
    if box is None:
        return None
    candidates = []
    for missing, error in ((True, truth[box] > mask[box]), (False, mask[box] > truth[box])):
        pieces, count = ndimage.label(error)
        if count:
            sizes = np.bincount(pieces[error])
            candidates.append((sizes.max(), missing, pieces == sizes.argmax()))
    _, missing, piece = max(candidates, key=lambda candidate: candidate[:2])
    return Volume(piece, grid.cropped(box).ijk_to_ras).cropped(box_around(piece) or ()), missing


def depths(piece: Volume) -> NDArray[np.float64]:
    """How far each voxel is from the nearest one outside the piece, in mm."""
    padded = np.pad(piece.voxels, 1)
    return ndimage.distance_transform_edt(padded, piece.grid.spacing_mm)[1:-1, 1:-1, 1:-1]


def middle(piece: Volume, depth: NDArray[np.float64], add: bool) -> Click:
    """A click on the deepest voxel. Of equally deep ones, that nearest to their centre."""
    deepest = np.argwhere(depth >= depth.max() - 1e-6)
    offsets = (deepest - deepest.mean(axis=0)) * piece.grid.spacing_mm
    return click_at(deepest[np.linalg.norm(offsets, axis=1).argmin()], piece.grid, add)


def hasty(
    piece: Volume, depth: NDArray[np.float64], add: bool, random: np.random.Generator
) -> Click:
    """A click anywhere in the piece, though more often deep in it."""
    voxels = np.argwhere(piece.voxels)
    weights = depth[piece.voxels] ** 2
    return click_at(random.choice(voxels, p=weights / weights.sum()), piece.grid, add)


def stroke(piece: Volume, through: Click, random: np.random.Generator) -> list[Click]:
    """A straight stroke through a click, within a slice, as far as it stays in the piece."""
    start = (np.linalg.inv(piece.grid.index_to_ras) @ (*through.ras, 1))[:3]
    direction = random.normal(size=3) * (np.arange(3) != random.choice((0, 0, 1, 2)))
    clicks = [through]
    for step in (direction, -direction):
        for n in range(1, random.integers(3, 20)):
            voxel = (start + n * step / np.abs(step).max()).round().astype(int)
            inside = (voxel >= 0).all() and (voxel < piece.voxels.shape).all()
            if not inside or not piece.voxels[tuple(voxel)]:
                break
            clicks.append(click_at(voxel, piece.grid, through.add))
    return clicks
