"""The scan that stays in the worker from one request to the next."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from phnet.errors import PHNetError
from phnet.io.limits import check_size
from phnet.volume import Grid, Volume
from phnet.volume.lattices import extended, moved_to
from phnet.volume.stack import Evened, Stack


def evened(slices: Volume, places: Sequence[float]) -> Evened:
    """A node's voxels, whose slices lie at `places`, at an even gap."""
    stack = Stack(slices.grid, np.array(places))
    return Evened(stack.evened(slices.voxels), stack.even_grid.ijk_to_ras, stack)


class HeldScan:
    """A scan in its own coordinates: under its acquisition transform, and under no other."""

    def __init__(self, slices: Volume, places: Sequence[float]) -> None:
        self.even = evened(slices, places)
        self._moved: Volume = self.even

    def on_lattice(self, lattice: Grid) -> Volume:
        """The scan on some segments' lattice. The last one is kept, for the next click."""
        grid = extended(lattice, self.even.grid)
        if not grid.matches(self._moved.grid):
            try:
                check_size(grid.shape[::-1], 1, self.even.voxels.itemsize)
            except ValueError as error:
                raise PHNetError(f"The scan does not fit the segments' grid: {error}.") from error
            darkest = np.nan_to_num(self.even.voxels[::4, ::4, ::4]).min()
            self._moved = moved_to(self.even, grid, darkest)
        return self._moved
