"""Changing a segment's voxels in place, in a way that can be taken back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
from numpy.typing import NDArray

from phnet.volume import Box, Grid, Volume
from PHNetSegmentLib import segments, surfaces
from PHNetSegmentLib.nodes import LABELMAP, Node, fill, grid_of, oriented_image, voxels_of


@dataclass(frozen=True, eq=False)
class Change:
    """What one segment gains and loses within a box of its label map, at one bit a voxel."""

    id: str
    grid: Grid
    gained: NDArray[np.uint8]
    lost: NDArray[np.uint8]

    @classmethod
    def of(cls, id: str, signs: Volume) -> Change:
        return cls(id, signs.grid, np.packbits(signs.voxels > 0), np.packbits(signs.voxels < 0))

    def reversed(self) -> Change:
        return replace(self, gained=self.lost, lost=self.gained)

    def unpacked(self, bits: NDArray[np.uint8]) -> NDArray[np.bool_]:
        count = int(np.prod(self.grid.shape))
        return np.unpackbits(bits, count=count).reshape(self.grid.shape).view(bool)


def apply(node: Node, changes: Sequence[Change]) -> bool:
    """Make all of the changes, or none if any of their voxels has been edited by other means."""
    known = segments.by_id(node)
    if any(c.id not in known or not known[c.id].GetRepresentation(LABELMAP) for c in changes):
        return False
    images = [known[change.id].GetRepresentation(LABELMAP) for change in changes]
    values = [known[change.id].GetLabelValue() for change in changes]
    with slicer.util.NodeModify(node), surfaces.kept(node):
        if not all(map(_make_room, images, (change.grid for change in changes), values)):
            return False
        views = [_view(image, c.grid) for image, c in zip(images, changes, strict=True)]
        triples = list(zip(changes, views, values, strict=True))
        moves = [(view, c.unpacked(c.lost), value, 0) for c, view, value in triples]
        moves += [(view, c.unpacked(c.gained), 0, value) for c, view, value in triples]
        for count, (view, where, old, new) in enumerate(moves):
            if (view[where] != old).any():
                for view, where, old, _ in reversed(moves[:count]):
                    view[where] = old
                return False
            view[where] = new
        for image in set(images):
            image.GetPointData().GetScalars().Modified()
            image.Modified()
    return True


def _make_room(image: Node, grid: Grid, value: int) -> bool:
    """Let an image hold a box and a value. False if the box is not on its lattice."""
    dtype = np.min_scalar_type(value)
    if (old := voxels_of(image)) is None:
        image.ShallowCopy(fill(oriented_image(grid), np.zeros(grid.shape, dtype)))
        return True
    first = grid.index_to(old.grid)[:3, 3].round().astype(int)
    if not grid.matches(old.grid.derived(grid.shape, np.eye(3), first)):
        return False
    before, after = np.maximum(-first, 0), np.maximum(first + grid.shape - old.grid.shape, 0)
    if old.voxels.dtype.kind == "f" or value <= np.iinfo(old.voxels.dtype).max:
        dtype = old.voxels.dtype
    if before.any() or after.any() or dtype != old.voxels.dtype:
        voxels = np.pad(old.voxels.astype(dtype, copy=False), np.column_stack([before, after]))
        growth = np.column_stack([-before, after])[::-1].ravel()
        larger = slicer.vtkOrientedImageData()
        larger.ShallowCopy(image)
        larger.SetExtent((image.GetExtent() + growth).tolist())
        image.ShallowCopy(fill(larger, voxels))
    return True


def _view(image: Node, grid: Grid) -> NDArray[Any]:
    box: Box = grid_of(image).box_covering(grid)
    return voxels_of(image).voxels[box]  # type: ignore[union-attr]
