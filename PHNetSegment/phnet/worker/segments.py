"""Slicer's segments as a request describes them. The request's volumes are their layers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from phnet.correction import Click
from phnet.organs import Organ
from phnet.volume import Grid, Segmentation, Volume
from phnet.volume.labels import mask_of
from phnet.volume.lattices import part_on


@dataclass(frozen=True)
class Segment:
    """The voxels of one `layer` that have its `value`. An empty segment may have no layer."""

    id: str
    name: str
    layer: int | None
    value: int
    done: bool
    own: bool  # the user's, and not a model's
    cut: bool  # by the region that was segmented
    clicks: tuple[Click, ...]

    @property
    def locked(self) -> bool:
        """Whether a neighbour's correction must leave it alone."""
        return self.done or self.own

    def holds(self, click: Click, layers: Sequence[Volume]) -> bool:
        """Whether the clicked place is in the segment now."""
        if self.layer is None:
            return False
        index = index_in(layers[self.layer].grid, click)
        return index is not None and bool(layers[self.layer].voxels[index] == self.value)


def index_in(grid: Grid, click: Click) -> tuple[int, ...] | None:
    index = np.linalg.solve(grid.index_to_ras, (*click.ras, 1))[:3].round()
    return tuple(map(int, index)) if ((index >= 0) & (index < grid.shape)).all() else None


def on_grid(
    grid: Grid, organs: Iterable[tuple[Segment, Organ]], layers: Sequence[Volume]
) -> list[Segmentation]:
    """Segments as organs on a scan's grid, in as few layers as their overlaps allow."""
    arrays = [np.zeros(grid.shape, np.uint8)]
    members: list[list[tuple[Segment, Organ]]] = [[]]
    for segment, organ in organs:
        n = 0
        mask = None if segment.layer is None else mask_of(layers[segment.layer], [segment.value])
        if mask and (part := part_on(mask, grid)):
            box = grid.box_covering(mask.grid)
            free = (n for n, labels in enumerate(arrays) if not labels[box][part.voxels].any())
            if (n := next(free, len(arrays))) == len(arrays):
                arrays.append(np.zeros(grid.shape, np.uint8))
                members.append([])
            np.copyto(arrays[n][box], organ.label, "unsafe", part.voxels)
        members[n].append((segment, organ))
    return [
        Segmentation(
            labels,
            grid.ijk_to_ras,
            tuple(organ for _, organ in pairs),
            cut=frozenset(organ.label for segment, organ in pairs if segment.cut),
            done=frozenset(organ.label for segment, organ in pairs if segment.done),
            own=frozenset(organ.label for segment, organ in pairs if segment.own),
        )
        for labels, pairs in zip(arrays, members, strict=True)
    ]
