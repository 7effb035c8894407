"""What defines a network, as it is stored in a model file. Reading it needs no torch."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from phnet.volume import Float3, Int3

MAX_LEVELS, MAX_WIDTH, MAX_BLOCKS, MAX_SEGMENT_LENGTH = 6, 1024, 32, 32


@dataclass(frozen=True)
class PHNetSettings:
    """PHNet's levels from shallow to deep: convolutional, then one MLPP level a segment length.

    The defaults are the `fast` preset.
    """

    architecture: Literal["phnet"] = "phnet"
    widths: tuple[int, ...] = (16, 32, 64, 120, 192)
    blocks: tuple[int, ...] = (0, 1, 1, 3, 2)  # residual or MLPP blocks of the encoder
    segment_lengths: tuple[int, ...] = (6, 3)  # the paper's L
    planar_levels: int = 0  # these convolve and downsample within slices only
    expansion: int = 2  # of the feed-forward part's hidden width

    def __post_init__(self) -> None:
        for name, values, lowest, highest in (
            ("the number of widths", [len(self.widths)], len(self.segment_lengths) + 1, MAX_LEVELS),
            ("the number of blocks", [len(self.blocks)], len(self.widths), len(self.widths)),
            ("widths", self.widths, 1, MAX_WIDTH),
            ("blocks", self.blocks, 0, MAX_BLOCKS),
            ("segment_lengths", self.segment_lengths, 1, MAX_SEGMENT_LENGTH),
            ("planar_levels", [self.planar_levels], 0, self.convolutional_levels),
            ("expansion", [self.expansion], 1, 8),
        ):
            for value in values:
                if not lowest <= value <= highest:
                    raise ValueError(f"{name} must be from {lowest} to {highest}, not {value}")
        deep = self.widths[self.convolutional_levels :]
        for width, length in zip(deep, self.segment_lengths, strict=True):
            if width % length:
                raise ValueError(f"the segment length {length} does not divide the width {width}")

    @property
    def convolutional_levels(self) -> int:
        return len(self.widths) - len(self.segment_lengths)

    def stride(self, level: int) -> Int3:
        """How many input voxels one voxel of a level spans; the first level is 0."""
        return 2 ** max(level - self.planar_levels, 0), 2**level, 2**level

    @property
    def deepest_stride(self) -> Int3:
        return self.stride(len(self.widths) - 1)

    @property
    def period(self) -> Int3:
        """The smallest shift of the input, along each axis, that only shifts the output."""
        deep = list(enumerate(self.segment_lengths, self.convolutional_levels))
        d, h, w = (
            math.lcm(stride, *(length * self.stride(level)[axis] for level, length in deep))
            for axis, stride in enumerate(self.deepest_stride)
        )
        return d, h, w


def planar_levels(spacing_mm: Float3, convolutional_levels: int = 3) -> int:
    """The 2.5D rule: level i, from 1, is planar while slice / pixel spacing >= 1.5 * 2^(i - 1)."""
    ratio = spacing_mm[0] / max(spacing_mm[1:])
    return sum(ratio >= 1.5 * 2**level for level in range(convolutional_levels))
