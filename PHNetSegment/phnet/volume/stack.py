"""Parallel slices whose gaps may be uneven, as in DICOM or under an acquisition transform."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phnet.volume.grid import Grid, Matrix
from phnet.volume.volume import Volume

_EVEN = 0.05  # of a gap: positions that were rounded in a header are within this of a lattice
_MOST_GROWTH = 4


@dataclass(frozen=True, eq=False)
class Stack:
    """`grid` spreads the slices evenly from first to last; `places` has each one's true k."""

    grid: Grid
    places: Matrix

    @classmethod
    def at(cls, shape: tuple[int, ...], i_and_j: Matrix, origins: Matrix) -> Stack:
        """From the RAS steps along i and j, as two columns, and each slice's first voxel."""
        step = (origins[-1] - origins[0]) / (len(origins) - 1)
        matrix = np.vstack([np.column_stack([i_and_j, step, origins[0]]), [0, 0, 0, 1]])
        return cls(Grid(shape, matrix), (origins - origins[0]) @ step / (step @ step))

    @property
    def is_even(self) -> bool:
        return bool(np.abs(self.places - np.arange(len(self.places))).max() < _EVEN)

    @property
    def even_grid(self) -> Grid:
        """The same span, cut at the finest gap."""
        if self.is_even:
            return self.grid
        span, finest = self.places[-1], max(np.diff(self.places).min(), 1 / _MOST_GROWTH)
        gaps = int(np.ceil(span / finest - _EVEN))
        return self.grid.derived((gaps + 1, *self.grid.shape[1:]), np.diag([span / gaps, 1, 1]), 0)

    def evened(self, voxels: NDArray[Any]) -> NDArray[Any]:
        """The slices interpolated linearly onto `even_grid`."""
        if self.is_even:
            return voxels
        wanted = np.linspace(0, self.places[-1], self.even_grid.shape[0])
        indices = np.interp(wanted, self.places, np.arange(len(self.places)))
        even = np.empty(self.even_grid.shape, voxels.dtype)
        for n, index in enumerate(indices):
            below = min(int(index), len(voxels) - 2)
            share = np.float32(index - below)
            mixed = voxels[below] * (1 - share) + voxels[below + 1] * share
            even[n] = mixed if voxels.dtype.kind == "f" else mixed.round()
        return even

    @property
    def even_indices(self) -> NDArray[np.intp]:
        """For each of the slices, the nearest one of `even_grid`.

        Many lie just half way. Those all go one way, whatever the last digits of a header.
        """
        indices = self.places / self.places[-1] * (self.even_grid.shape[0] - 1)
        return (indices - 0.01).round().astype(np.intp)


@dataclass(frozen=True, eq=False)
class Evened(Volume):
    """A volume on a stack's `even_grid`, which knows the slices that were really acquired."""

    stack: Stack

    def slice_weights(self) -> Matrix:
        """How many slices each one counts for in a volume: an acquired one for its thickness, and
        an interpolated one for none. So labels measure the same here as on the acquired slices.
        """
        stack, weights = self.stack, np.zeros(len(self.voxels))
        if stack.is_even or not self.grid.matches(stack.even_grid):
            return weights + 1
        even_gap = stack.places[-1] / (len(weights) - 1)
        np.add.at(weights, stack.even_indices, np.gradient(stack.places) / even_gap)
        return weights
