"""What the engine and the trainer ask of any network."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phnet.networks.settings import NetworkSettings

_BACKGROUND_PRIOR = 4


@dataclass(frozen=True)
class Supervised:
    """All that a loss is put on: class scores from fine to coarse, and any edge scores."""

    scores: list[Tensor]
    edges: Tensor | None = None


class Network(nn.Module):
    """`forward` takes (batch, channel, depth, height, width) of any size, and scores each class."""

    settings: NetworkSettings

    def supervised(self, x: Tensor) -> Supervised:
        return Supervised([self(x)])

    def stream(self, x: Tensor) -> Iterator[Tensor]:
        """`forward`'s scores for one scan, in runs of slices where that saves memory."""
        yield self(x)

    def values_per_voxel(self, classes: int) -> int:
        """About how many values `stream` holds at its peak, for each voxel of its input."""
        settings = self.settings
        widest = max(w / math.prod(settings.stride(n)) for n, w in enumerate(settings.widths))
        return math.ceil(max(4 * widest, widest + 3 * classes))

    def padded(self, x: Tensor) -> Tensor:
        """`x`, with zeros after its ends up to a size that every level can halve."""
        (d, h, w), (step_d, step_h, step_w) = x.shape[2:], self.settings.deepest_stride
        least_w = 2 * step_w if self.settings.needs_tiles else 0  # instance norm needs two voxels
        return F.pad(x, (0, max(-w % step_w, least_w - w), 0, -h % step_h, 0, -d % step_d))

    def channels_last(self) -> Self:
        """The layout in which convolutions are fastest, on a CPU and on a GPU."""
        return self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]


class ClassHead(nn.Conv3d):
    """It starts out favouring the background, which training then need not spend steps on."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(width, classes, 1)
        nn.init.constant_(cast(Tensor, self.bias)[:1], _BACKGROUND_PRIOR)
