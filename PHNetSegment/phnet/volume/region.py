"""A box in the patient, along R, A and S."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from phnet.errors import PHNetError
from phnet.volume.grid import Float3, Grid

_ROUNDING_MM = 1e-3
_FARTHEST_MM = 1e6


@dataclass(frozen=True)
class Region:
    """From the `low` corner to the `high` one, in RAS millimetres."""

    low: Float3
    high: Float3

    @classmethod
    def between(cls, corners: ArrayLike) -> Region:
        """From any two opposite corners."""
        try:
            both = np.array(corners, np.float64).reshape(2, 3).clip(-_FARTHEST_MM, _FARTHEST_MM)
        except (ValueError, TypeError) as error:
            raise PHNetError(
                "A region is two opposite corners in RAS millimetres: R0,A0,S0,R1,A1,S1."
            ) from error
        low, high = both.min(axis=0), both.max(axis=0)
        if not (low < high).all():
            raise PHNetError(f"A region's corners must differ in R, A and S, not {both.tolist()}.")
        return cls(tuple(low.tolist()), tuple(high.tolist()))

    @classmethod
    def around(cls, grid: Grid) -> Region:
        return cls.between([f(_ras_corners(grid), axis=0) for f in (np.min, np.max)])

    @property
    def grid(self) -> Grid:
        """One voxel that fills the box."""
        matrix = np.diag([*np.subtract(self.high, self.low), 1])
        matrix[:3, 3] = np.add(self.low, self.high) / 2
        return Grid((1, 1, 1), matrix)

    def holds(self, grid: Grid) -> NDArray[np.bool_]:
        """Which of a grid's voxels have their centres in the box."""
        indices = np.ogrid[tuple(map(slice, grid.shape))]
        inside = np.ones((1, 1, 1), bool)
        for row, low, high in zip(grid.index_to_ras, self.low, self.high, strict=False):
            # Without the terms that are 0, an axis of a straight grid is one line of numbers.
            mm = sum(step * index for step, index in zip(row, indices, strict=False) if step)
            inside = inside & (
                np.abs(mm + row[3] - (low + high) / 2) <= (high - low) / 2 + _ROUNDING_MM
            )
        return np.broadcast_to(inside, grid.shape)

    def check_meets(self, scan: Grid) -> None:
        if not all(scan.cropped(scan.box_covering(self.grid)).shape):
            raise PHNetError(
                f"The region ({self}) holds no voxel of the scan ({Region.around(scan)}). "
                "Its corners are in RAS millimetres, as Slicer shows them."
            )

    def __str__(self) -> str:
        ends = zip("RAS", self.low, self.high, strict=True)
        return ", ".join(f"{axis} {low:.1f} to {high:.1f}" for axis, low, high in ends)


def _ras_corners(grid: Grid) -> NDArray[np.float64]:
    return grid.corners_in(Grid((1, 1, 1), np.eye(4)))[:, ::-1]
