"""What defines a network, as it is stored in a model file. Reading it needs no torch.

Each class's defaults are its `fast` preset. An ablation is a changed setting.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from phnet.volume import Float3, Int3

if TYPE_CHECKING:
    from phnet.networks.network import Network

MAX_LEVELS, MAX_WIDTH, MAX_BLOCKS, MAX_LENGTH = 6, 1024, 32, 64

Norm = Literal["batch", "instance"]
Block = Literal["conv", "attention", "mlpp", "mixer", "shift", "wave"]


@dataclass(frozen=True)
class NetworkSettings(ABC):
    """A U-shaped network's levels, from shallow to deep. `architecture` picks the subclass."""

    architecture: str
    widths: tuple[int, ...]
    planar_levels: int = 0  # these convolve and downsample within slices only

    def __post_init__(self) -> None:
        _check("the number of widths", [len(self.widths)], 2, MAX_LEVELS)
        _check("widths", self.widths, 1, MAX_WIDTH)
        _check("planar_levels", [self.planar_levels], 0, len(self.widths) - 1)

    @abstractmethod
    def build(self, channels: int, classes: int) -> Network:
        """An untrained network."""

    @property
    def needs_tiles(self) -> bool:
        """Whether a result depends on the window's size, so that it must be that of training."""
        return True

    def kernel(self, level: int) -> Int3:
        return (1, 3, 3) if level < self.planar_levels else (3, 3, 3)

    def step_into(self, level: int) -> Int3:
        """The downsampling from the level above. The first level is 0."""
        return (1, 1, 1) if level == 0 else (1, 2, 2) if level <= self.planar_levels else (2, 2, 2)

    def stride(self, level: int) -> Int3:
        """How many input voxels one voxel of a level spans."""
        return 2 ** max(level - self.planar_levels, 0), 2**level, 2**level

    @property
    def deepest_stride(self) -> Int3:
        return self.stride(len(self.widths) - 1)

    @property
    def period(self) -> Int3:
        """The smallest shift of the input, along each axis, that only shifts the output."""
        return self.deepest_stride


@dataclass(frozen=True)
class PHNetSettings(NetworkSettings):
    """The deepest levels, one for each segment length, are `deep`; the others are `shallow`."""

    architecture: Literal["phnet"] = "phnet"
    widths: tuple[int, ...] = (16, 32, 64, 120, 192)
    blocks: tuple[int, ...] = (0, 1, 1, 3, 2)  # of each encoder level
    segment_lengths: tuple[int, ...] = (6, 3)  # the paper's L
    shallow: Block = "conv"
    deep: Block = "mlpp"
    auxiliary_attention: bool = True
    expansion: int = 2  # of the feed-forward part's hidden width
    dropout: float = 0
    norm: Norm = "batch"
    pooling: bool = False  # convolutional levels begin with max-pooling, not a strided convolution

    def __post_init__(self) -> None:
        super().__post_init__()
        levels = len(self.widths)
        _check("the number of blocks", [len(self.blocks)], levels, levels)
        _check("blocks", self.blocks, int(self.pooling), MAX_BLOCKS)
        _check("the number of segment_lengths", [len(self.segment_lengths)], 1, levels - 1)
        _check("segment_lengths", self.segment_lengths, 1, MAX_LENGTH)
        if "attention" in (self.shallow, self.deep):  # whose memory grows with L^6
            _check("with attention, segment_lengths", self.segment_lengths, 1, 16)
        _check("expansion", [self.expansion], 1, 8)
        _check("dropout", [self.dropout], 0, 0.9)
        deep = self.widths[self.shallow_levels :]
        for width, length in zip(deep, self.segment_lengths, strict=True):
            if width % length:
                raise ValueError(f"the segment length {length} does not divide the width {width}")

    def build(self, channels: int, classes: int) -> Network:
        from phnet.networks.phnet import PHNet

        return PHNet(self, channels, classes)

    @property
    def shallow_levels(self) -> int:
        return len(self.widths) - len(self.segment_lengths)

    def block(self, level: int) -> Block:
        return self.shallow if level < self.shallow_levels else self.deep

    def segment_length(self, level: int) -> int:
        """A shallow level takes the longest part of the first L that divides its width."""
        if level < self.shallow_levels:
            return math.gcd(self.widths[level], self.segment_lengths[0])
        return self.segment_lengths[level - self.shallow_levels]

    @property
    def needs_tiles(self) -> bool:
        plain = self.shallow == "conv" and self.deep in ("conv", "mlpp") and not self.pooling
        return self.norm == "instance" or not plain

    @property
    def period(self) -> Int3:
        deep = list(enumerate(self.segment_lengths, self.shallow_levels))
        d, h, w = (
            math.lcm(*(length * self.stride(level)[axis] for level, length in deep))
            for axis in range(3)
        )
        return d, h, w


@dataclass(frozen=True)
class EPTNetSettings(NetworkSettings):
    """Without `dpt_layers` and `edge_guidance`, this is nnU-Net's network."""

    architecture: Literal["eptnet"] = "eptnet"
    widths: tuple[int, ...] = (16, 32, 64, 128, 192)
    dpt_layers: int = 8
    token_grid: Int3 = (4, 6, 5)  # of the learned positions
    heads: int = 8
    sigma: int = 2  # by which keys and values are shortened
    expansion: int = 2
    vspe: Literal["before_attention", "before_feed_forward", "after_feed_forward", "none"] = (
        "before_feed_forward"
    )
    vspe_kernel: Literal[3, 5, 7] = 3
    edge_guidance: bool = True
    xi: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        _check("dpt_layers", [self.dpt_layers], 0, MAX_BLOCKS)
        _check("token_grid", self.token_grid, 1, MAX_LENGTH)
        _check("heads, sigma and expansion", [self.heads, self.sigma, self.expansion], 1, 16)
        _check("xi", [self.xi], 1e-6, 100)
        if self.widths[-1] % self.heads:
            raise ValueError(f"{self.heads} heads do not divide the width {self.widths[-1]}")

    def build(self, channels: int, classes: int) -> Network:
        from phnet.networks.eptnet import EPTNet

        return EPTNet(self, channels, classes)


def _check(name: str, values: Iterable[float], lowest: float, highest: float) -> None:
    for value in values:
        if not lowest <= value <= highest:
            raise ValueError(f"{name} must be from {lowest} to {highest}, not {value}")


PRESETS: dict[tuple[str, str], NetworkSettings] = {
    ("phnet", "fast"): PHNetSettings(),
    ("phnet", "paper"): PHNetSettings(
        widths=(48, 96, 192, 192, 384),
        blocks=(2, 2, 2, 15, 4),
        segment_lengths=(12, 6),
        expansion=4,
        dropout=0.3,
        norm="instance",
        pooling=True,
    ),
    ("eptnet", "fast"): EPTNetSettings(),
    ("eptnet", "paper"): EPTNetSettings(widths=(32, 64, 128, 256, 320, 320), expansion=4),
}


def planar_levels(spacing_mm: Float3, most: int = 3) -> int:
    """The 2.5D rule: level i, from 1, is planar while slice / pixel spacing >= 1.5 * 2^(i - 1)."""
    ratio = spacing_mm[0] / max(spacing_mm[1:])
    return sum(ratio >= 1.5 * 2**level for level in range(most))
