"""A lattice of voxels in the patient.

Arrays are indexed [k, j, i], as in Slicer, SimpleITK and torch. Shapes, spacings, boxes and
"indices" all follow that order. Only `ijk_to_ras` takes (i, j, k), as its name says.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phnet.errors import PHNetError

Int3 = tuple[int, int, int]
Float3 = tuple[float, float, float]
Box = tuple[slice, ...]
Matrix = NDArray[np.float64]

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])  # and back
NOWHERE: Box = (slice(0, 0),) * 3
_SWAP_I_AND_K = [2, 1, 0, 3]


@dataclass(frozen=True, eq=False)
class Grid:
    """A shape, and the 4x4 matrix that takes a voxel's centre to RAS millimetres."""

    shape: tuple[int, ...]
    ijk_to_ras: Matrix

    @property
    def index_to_ras(self) -> Matrix:
        return self.ijk_to_ras[:, _SWAP_I_AND_K]

    @property
    def spacing_mm(self) -> Matrix:
        return np.linalg.norm(self.index_to_ras[:3, :3], axis=0)

    @property
    def extent_mm(self) -> Matrix:
        return self.spacing_mm * self.shape

    @property
    def voxel_ml(self) -> float:
        return abs(float(np.linalg.det(self.ijk_to_ras))) / 1000

    def index_to(self, other: Grid) -> Matrix:
        """The matrix that takes an index of this grid to the same place's index in `other`."""
        return np.linalg.inv(other.index_to_ras) @ self.index_to_ras

    def corners_in(self, other: Grid) -> Matrix:
        """The eight outer corners of this grid, as indices of `other`."""
        corners = np.array(list(itertools.product(*((-0.5, n - 0.5) for n in self.shape), [1])))
        return (corners @ self.index_to(other).T)[:, :3]

    def covers_the_same(self, other: Grid) -> bool:
        """Whether the two have the same voxels, in any axis order."""
        ours, theirs = (np.sort(grid.corners_in(self), axis=0) for grid in (self, other))
        return sorted(self.shape) == sorted(other.shape) and bool(np.abs(ours - theirs).max() < 0.1)

    def matches(self, other: Grid) -> bool:
        """Whether the two are the same but for rounding: to a tenth of a voxel throughout."""
        gap = np.abs(self.corners_in(other) - self.corners_in(self)).max()
        return self.shape == other.shape and bool(gap < 0.1)

    def check_matches(self, scan: Grid) -> None:
        """Raise unless a segmentation on this grid lies on a scan's."""
        if not self.matches(scan):
            raise PHNetError("The segmentation does not lie on this scan's grid.")

    def is_parallel_to(self, other: Grid) -> bool:
        """Whether each axis keeps to the same one of `other`, within a tenth of a voxel."""
        steps = np.abs(self.index_to(other)[:3, :3])
        return bool(((steps - np.diag(steps.diagonal())) @ self.shape).max() < 0.1)

    def share_within(self, other: Grid) -> float:
        """About what share of this grid's space `other` covers."""
        samples = (np.indices((16,) * 3).reshape(3, -1).T + 0.5) / 16 * self.shape - 0.5
        matrix = self.index_to(other)
        places = samples @ matrix[:3, :3].T + matrix[:3, 3] + 0.5
        return float(((places >= 0) & (places <= other.shape)).all(axis=1).mean())

    def derived(self, shape: ArrayLike, steps: ArrayLike, first: ArrayLike) -> Grid:
        """The grid whose index `n` lies at this grid's index `steps @ n + first`."""
        new_to_old = np.eye(4)
        new_to_old[:3, :3], new_to_old[:3, 3] = steps, first
        sizes = tuple(int(n) for n in np.asarray(shape))
        return Grid(sizes, (self.index_to_ras @ new_to_old)[:, _SWAP_I_AND_K])

    def cropped(self, box: Box) -> Grid:
        kept = [range(n)[part] for n, part in zip(self.shape, box, strict=True)]
        steps = np.diag([r.step for r in kept])
        return self.derived([len(r) for r in kept], steps, [r.start for r in kept])

    def widened(self, voxels: int) -> Grid:
        """With so many more voxels on every side."""
        return self.derived(np.add(self.shape, 2 * voxels), np.eye(3), -voxels)

    def respaced(self, spacing_mm: ArrayLike) -> Grid:
        """A grid with the same axes and centre that covers this one at another spacing."""
        steps = np.asarray(spacing_mm) / self.spacing_mm
        return self._centred(np.asarray(self.shape) / steps, np.diag(steps))

    def straightened(self) -> Grid:
        """A grid that covers this one at its spacing, along S, A and R exactly."""
        axes = np.diag(self.spacing_mm)[::-1]
        steps = np.linalg.solve(self.index_to_ras[:3, :3], axes).astype(np.float64)
        return self._centred(np.abs(np.linalg.inv(steps)) @ self.shape, steps)

    def unsheared(self) -> Grid:
        """A grid of the same slices and pixels that covers this one, with k along their normal."""
        k, *in_plane = self.index_to_ras[:3, :3].T
        slide = np.linalg.lstsq(np.transpose(in_plane), k, rcond=None)[0]  # pixels a slice
        total = (slide * (self.shape[0] - 1)).round()
        steps = np.eye(3)
        steps[1:, 0] = -slide * total.astype(bool)
        return self.derived(
            np.add(self.shape, [0, *np.abs(total)]), steps, [0, *np.minimum(total, 0)]
        )

    @property
    def tilt_degrees(self) -> float:
        """The largest angle between one of the axes and the patient's axis nearest to it."""
        cosines = np.abs(self.index_to_ras[:3, :3] / self.spacing_mm).max(axis=0)
        return float(np.degrees(np.arccos(min(cosines.min(), 1))))

    def box_covering(self, other: Grid, margin: int = 0) -> Box:
        """The box of this grid's voxels whose centres may lie within `other`, and a margin."""
        corners = other.corners_in(self)
        starts = np.clip(np.ceil(corners.min(axis=0) - 1e-3) - margin, 0, self.shape)
        stops = np.clip(np.floor(corners.max(axis=0) + 1e-3) + 1 + margin, 0, self.shape)
        return tuple(slice(int(a), int(b)) for a, b in zip(starts, stops, strict=True))

    def _centred(self, size: Matrix, steps: Matrix) -> Grid:
        # The allowance keeps a header's rounding from adding a voxel, which would shift the grid.
        shape = np.maximum(np.ceil(size - 0.0123), 1)
        centre = (np.asarray(self.shape) - 1) / 2
        return self.derived(shape, steps, centre - steps @ (shape - 1) / 2)


def box_around(mask: NDArray[Any], margin: ArrayLike = 0) -> Box | None:
    """The smallest box that holds a mask and a margin around it, or None if the mask is empty."""
    backwards = tuple(axis for axis, step in enumerate(mask.strides) if step < 0)
    mask = np.flip(mask, backwards)  # numpy reads such a view many times more slowly
    either = np.bitwise_or if mask.dtype.kind in "iu" else np.logical_or  # whichever need not cast
    slices = np.flatnonzero(either.reduce(mask, axis=(1, 2)))
    if not slices.size:
        return None
    in_plane = either.reduce(mask[slices[0] : slices[-1] + 1], axis=0)
    shadows = [slices, np.flatnonzero(in_plane.any(axis=1)), np.flatnonzero(in_plane.any(axis=0))]
    for axis in backwards:
        shadows[axis] = mask.shape[axis] - 1 - shadows[axis][::-1]
    return tuple(
        slice(int(max(held[0] - more, 0)), int(min(held[-1] + 1 + more, size)))
        for held, more, size in zip(shadows, np.broadcast_to(margin, 3), mask.shape, strict=True)
    )


def box_over(boxes: Iterable[Box]) -> Box:
    """The smallest box that holds these."""
    return tuple(
        slice(min(side.start for side in sides), max(side.stop for side in sides))
        for sides in zip(*boxes, strict=True)
    )


def touches_edge(mask: NDArray[np.bool_]) -> bool:
    """Whether any voxel of a mask lies on one of its array's six sides."""
    return any(np.moveaxis(mask, axis, 0)[[0, -1]].any() for axis in range(3))
