"""Labels with named organs."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.naming import find_organ
from phnet.organs import Organ
from phnet.volume.grid import Box, Grid, box_around
from phnet.volume.labels import boxes_of, values_in
from phnet.volume.volume import Volume


@dataclass(frozen=True, eq=False)
class Segmentation(Volume):
    """8-bit labels on a scan's own grid, and every organ that was looked for. 0 is background.

    `cut` has the labels of the organs that go on outside the region that was asked for. `done`
    has those that a user has marked so, and `own` those that no model made.
    """

    organs: tuple[Organ, ...]
    cut: frozenset[int] = field(default=frozenset(), kw_only=True)
    done: frozenset[int] = field(default=frozenset(), kw_only=True)
    own: frozenset[int] = field(default=frozenset(), kw_only=True)

    def mask(self, name: str) -> NDArray[np.bool_]:
        """Where one organ is."""
        return self.voxels == find_organ(self.organs, name).label

    def only(self, names: Iterable[str]) -> Segmentation:
        """A copy with these organs alone."""
        organs = (find_organ(self.organs, name) for name in names)
        return self.relabelled({organ.label: organ for organ in organs})

    def relabelled(self, organs: Mapping[int, Organ]) -> Segmentation:
        """A copy in which each of these labels becomes an organ, and any other the background."""
        table, voxels = np.zeros(256, np.uint8), np.zeros(self.voxels.shape, np.uint8)
        table[list(organs)] = [organ.label for organ in organs.values()]
        if box := box_around(self.voxels):
            for old, new in zip(self.voxels[box], voxels[box], strict=True):
                new[:] = table.take(old)
        cut, done, own = (
            frozenset(organs[label].label for label in labels & organs.keys())
            for labels in (self.cut, self.done, self.own)
        )
        kept = tuple(dict.fromkeys(organs.values()))
        return Segmentation(voxels, self.ijk_to_ras, kept, cut=cut, done=done, own=own)

    def on(self, grid: Grid) -> Segmentation:
        """A copy on a scan's grid, which has the same lattice in any axis order and any extent.

        Nothing is interpolated, and no labelled voxel is dropped: either would be a mismatch.
        """
        result = replace(self, voxels=np.zeros(grid.shape, np.uint8), ijk_to_ras=grid.ijk_to_ras)
        box = box_around(self.voxels)
        if box is None and self.voxels.size == 1:  # how Slicer saves nothing, at no true place
            return result
        matrix = self.grid.index_to(grid).round()[:3]
        steps, first = matrix[:, :3], matrix[:, 3]
        if not np.array_equal(steps @ steps.T, np.eye(3)):
            raise self._mismatch(grid, "another spacing or direction")
        if not self.grid.matches(grid.derived(self.voxels.shape, steps, first)):
            raise self._mismatch(grid, "another origin, spacing or direction")
        if box is None:
            if not all(grid.cropped(grid.box_covering(self.grid)).shape):
                raise self._mismatch(grid, "another origin")
            return result
        ends = np.array([[part.start, part.stop - 1] for part in box]).T @ steps.T + first
        if ends.min() < 0 or (ends >= grid.shape).any():
            raise self._mismatch(grid, "labels that lie outside the scan")
        target = tuple(slice(int(min(pair)), int(max(pair)) + 1) for pair in ends.T)
        turned = self.voxels[box].transpose(np.abs(steps).argmax(axis=1))
        result.voxels[target] = np.flip(turned, tuple(np.flatnonzero(steps.sum(axis=1) < 0)))
        return result

    def _mismatch(self, grid: Grid, cause: str) -> PHNetError:
        ours, theirs = ("x".join(map(str, g.shape[::-1])) for g in (self.grid, grid))
        return PHNetError(f"The grids differ: the mask is {ours}, the scan {theirs}, with {cause}.")

    def boxes(self) -> dict[int, Box]:
        """The smallest box around each label that has a voxel."""
        return boxes_of(self.voxels)

    def found(self) -> tuple[Organ, ...]:
        """The organs that have at least one voxel."""
        labels = values_in(self.voxels)
        return tuple(organ for organ in self.organs if organ.label in labels)

    def summary(self) -> str:
        """A sentence or two on what was found, and what was not."""
        found = self.found()
        text = f"Found {len(found)} of {len(self.organs)} organs."
        missing = ", ".join(organ.name for organ in self.organs if organ not in found)
        return f"{text} Not found: {missing}." if missing else text
