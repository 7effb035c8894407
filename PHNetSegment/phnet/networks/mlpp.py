"""The multi-layer permute perceptron (MLPP) of PHNet: Lin et al. 2023, section 2.2.

Inside a block, tensors are (batch, depth, height, width, channel), and each spatial size is a
multiple of the segment length L.
"""

from __future__ import annotations

from typing import Literal

from einops import rearrange
from torch import Tensor, nn

from phnet.networks.tokens import feed_forward


class AxisMixing(nn.Module):
    """Cut one axis into segments of L positions and the channels into L groups of C / L.

    One C-by-C layer maps each piece of L positions by C / L channels.
    """

    def __init__(self, width: int, length: int, axis: Literal["d", "h", "w"]) -> None:
        super().__init__()
        self.length = length
        self.grid = "b d h w".replace(axis, f"({axis} position)") + " (group c)"
        self.pieces = "b d h w group (position c)"
        self.linear = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        sizes = {"position": self.length, "group": self.length}
        pieces = rearrange(x, f"{self.grid} -> {self.pieces}", **sizes)
        return rearrange(self.linear(pieces), f"{self.pieces} -> {self.grid}", **sizes)


class AuxiliaryAttention(nn.Module):
    """AA-MLP: one layer over each L-by-L window in the plane, for each channel."""

    def __init__(self, length: int) -> None:
        super().__init__()
        self.length = length
        self.linear = nn.Linear(length**2, length**2)

    def forward(self, x: Tensor) -> Tensor:
        grid, windows = "b d (h y) (w x) c", "b d h w c (y x)"
        mixed = self.linear(rearrange(x, f"{grid} -> {windows}", y=self.length, x=self.length))
        return rearrange(mixed, f"{windows} -> {grid}", y=self.length)


class InPlane(nn.Module):
    """IP-MLP, gated by AA-MLP before its projection, as in the paper's Algorithm 1."""

    def __init__(self, width: int, length: int, attention: bool = True) -> None:
        super().__init__()
        self.along_height = AxisMixing(width, length, "h")
        self.along_width = AxisMixing(width, length, "w")
        self.along_channels = nn.Linear(width, width)
        self.attention = AuxiliaryAttention(length) if attention else None
        self.project = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        mixed = self.along_height(x) + self.along_width(x) + self.along_channels(x)
        return self.project(mixed * (1 + self.attention(x)) if self.attention else mixed)


class ThroughPlane(nn.Module):
    """TP-MLP: mixing along the depth, then a projection."""

    def __init__(self, width: int, length: int) -> None:
        super().__init__()
        self.along_depth = AxisMixing(width, length, "d")
        self.project = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.project(self.along_depth(x))


class MLPPBlock(nn.Module):
    """In-plane mixing, through-plane mixing and a feed-forward part, each a residual."""

    def __init__(
        self, width: int, length: int, expansion: int, attention: bool = True, dropout: float = 0
    ) -> None:
        super().__init__()
        self.in_plane = nn.Sequential(nn.LayerNorm(width), InPlane(width, length, attention))
        self.through_plane = nn.Sequential(nn.LayerNorm(width), ThroughPlane(width, length))
        self.feed_forward = feed_forward(width, expansion)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop(self.in_plane(x))
        x = x + self.drop(self.through_plane(x))
        return x + self.drop(self.feed_forward(x))
