"""Voxels that know their place in the patient."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.volume.grid import Box, Grid, Matrix


@dataclass(frozen=True, eq=False)
class Volume:
    """Voxels indexed [k, j, i], and the 4x4 matrix that takes (i, j, k) to RAS millimetres."""

    voxels: NDArray[Any]
    ijk_to_ras: Matrix

    def __post_init__(self) -> None:
        if self.voxels.ndim != 3 or not self.voxels.size or self.voxels.dtype.kind not in "biuf":
            raise PHNetError(
                "A scan has three axes and one number a voxel, "
                f"not the shape {self.voxels.shape} and the type {self.voxels.dtype}."
            )
        matrix = np.array(self.ijk_to_ras, dtype=np.float64)
        if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or not np.linalg.det(matrix):
            raise PHNetError(f"{matrix.tolist()} is no IJK-to-RAS matrix.")
        object.__setattr__(self, "ijk_to_ras", matrix)

    @property
    def grid(self) -> Grid:
        return Grid(self.voxels.shape, self.ijk_to_ras)

    def cropped(self, box: Box) -> Self:
        """A view of part of the voxels, which stay where they are in the patient."""
        ijk_to_ras = self.grid.cropped(box).ijk_to_ras
        return replace(self, voxels=self.voxels[box], ijk_to_ras=ijk_to_ras)

    def upright(self) -> Self:
        """A view of the same voxels whose axes run as nearly as they can towards S, A and R."""
        grid = self.grid
        cosines = grid.index_to_ras[2::-1, :3] / grid.spacing_mm
        order = list(
            max(itertools.permutations(range(3)), key=lambda o: np.abs(cosines[range(3), o]).sum())
        )
        return self.turned(order, cosines[range(3), order])

    def turned(self, order: list[int], signs: Iterable[float]) -> Self:
        """A view with the axes in another order, and then those of a negative sign reversed."""
        voxels = self.voxels.transpose(order)
        ijk_to_ras = self.grid.derived(voxels.shape, np.eye(3)[:, order], 0).ijk_to_ras
        flips = tuple(slice(None, None, -1 if sign < 0 else 1) for sign in signs)
        return replace(self, voxels=voxels, ijk_to_ras=ijk_to_ras).cropped(flips)
