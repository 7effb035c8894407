"""What one step learns from."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

IGNORED = 255  # in `classes`: a voxel of which nothing is known


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (batch, channel, depth, height, width)
    classes: Tensor  # (batch, depth, height, width), as int64
    # (batch, label, class): 1 where a class may hide under a label. An organ that was not contoured
    # has no label of its own, and hides in the background and in any organ that it may lie within.
    counts_as: Tensor | None = None

    def first(self, count: int) -> Batch:
        counts_as = None if self.counts_as is None else self.counts_as[:count]
        return Batch(self.images[:count], self.classes[:count], counts_as)
