"""Moving labels from one lattice to another, without torch.

A scan's lattice and its segments' differ for tilted slices, whose segments lie on an upright
lattice, and may differ in any way for a segmentation from elsewhere.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from phnet.volume.grid import Grid
from phnet.volume.volume import Volume

_SAME = 0.05  # of a voxel, over a whole grid


def moved_to(volume: Volume, grid: Grid, outside: float = 0) -> Volume:
    """The nearest voxels on another grid. Where only whole pixels shift, that can be undone."""
    if volume.grid.matches(grid):
        return Volume(volume.voxels, grid.ijk_to_ras)
    volume = _with_the_axes_of(grid, volume)
    matrix = grid.index_to(volume.grid)[:3]
    voxels = np.zeros(grid.shape, volume.voxels.dtype)
    if outside:
        voxels.fill(outside)
    if (np.abs(matrix[:, 1:3] - np.eye(3)[:, 1:]) @ grid.shape[1:]).max() > _SAME:
        ndimage.affine_transform(
            volume.voxels, matrix, output=voxels, order=0, mode="grid-constant", cval=outside
        )
        return Volume(voxels, grid.ijk_to_ras)
    nudge = 1e-4 * np.sign(matrix[:, 0])  # half a pixel goes one way there, and the other way back
    for index, plane in enumerate(voxels):
        k, *shifts = (int(n) for n in (matrix @ (index, 0, 0, 1) + nudge).round())
        spans = [
            (max(-shift, 0), min(size, held - shift), shift)
            for shift, size, held in zip(shifts, plane.shape, volume.voxels.shape[1:], strict=True)
        ]
        if 0 <= k < len(volume.voxels) and all(a < b for a, b, _ in spans):
            source = tuple(slice(a + shift, b + shift) for a, b, shift in spans)
            plane[tuple(slice(a, b) for a, b, _ in spans)] = volume.voxels[k][source]
    return Volume(voxels, grid.ijk_to_ras)


def part_on(volume: Volume, grid: Grid) -> Volume | None:
    """`moved_to` the box of a grid that the volume reaches, if it reaches any."""
    part = grid.cropped(grid.box_covering(volume.grid))
    return moved_to(volume, part) if all(part.shape) else None


def extended(lattice: Grid, over: Grid) -> Grid:
    """The box of a grid's endless lattice that covers another grid."""
    corners = over.corners_in(lattice)
    first, last = np.ceil(corners.min(axis=0) - _SAME), np.floor(corners.max(axis=0) + _SAME)
    return lattice.derived(last - first + 1, np.eye(3), first)


def _with_the_axes_of(grid: Grid, volume: Volume) -> Volume:
    """A view whose rows and columns run as nearly as they can like a grid's."""
    steps = grid.index_to(volume.grid)[:3, :3]
    j, i = (int(axis) for axis in np.abs(steps[:, 1:]).argmax(axis=0))
    if i == j:
        return volume
    order = [3 - j - i, j, i]
    return volume.turned(order, steps[order, range(3)])
