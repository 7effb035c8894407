"""What one step learns from."""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor

IGNORED = 255  # in `classes`: a voxel of which nothing is known


@dataclass(frozen=True)
class Batch:
    images: Tensor  # (batch, channel, depth, height, width)
    classes: Tensor  # (batch, depth, height, width), as int64
    uncontoured: Tensor | None = None  # (batch, class): organs that may lie in the background
