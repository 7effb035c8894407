"""PHNet, the permutable hybrid network: Lin, Fang, Zhang, Cheng and Chen, 2023."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import cast

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phnet.networks.convolution import CUBE, IN_PLANE, THROUGH_PLANE, ConvNorm, ResidualBlock, Up
from phnet.networks.mlpp import MLPPLevel
from phnet.networks.settings import PHNetSettings
from phnet.volume import Int3

_BACKGROUND_PRIOR = 4  # most voxels are background, which training need not spend steps to learn
_SLICES_AT_ONCE = 4
_SLICES_AS_BATCH, _BATCH_AS_SLICES = "1 c d h w -> d c 1 h w", "d c 1 h w -> 1 c d h w"


class PHNet(nn.Module):
    """2.5D convolution in the shallow levels, MLPP in the deep ones, and a convolutional decoder.

    Takes (batch, channel, depth, height, width) of any size, and gives a score for each class.
    """

    def __init__(self, settings: PHNetSettings, channels: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        levels = range(len(settings.widths))
        self.encoder = nn.ModuleList(self._encoder_level(level, channels) for level in levels)
        self.decoder = nn.ModuleList(self._decoder_level(level) for level in reversed(levels[:-1]))
        self.head = nn.Conv3d(settings.widths[0], classes, 1)
        nn.init.constant_(cast(Tensor, self.head.bias)[:1], _BACKGROUND_PRIOR)

    def forward(self, x: Tensor) -> Tensor:
        d, h, w = x.shape[2:]
        top = self.encoder[0](self._padded(x))
        return self._scores(self._below(self.encoder[1][0](top)), top)[:, :, :d, :h, :w]

    def stream(self, x: Tensor) -> Iterator[Tensor]:
        """`forward`'s scores for one scan, in runs of slices, and in less memory where possible.

        The top level holds most of a pass's memory, and a planar one never looks across slices.
        So its slices go through as small batches that stay in the cache, and once more on the way
        up rather than be kept.
        """
        if not self.settings.planar_levels:
            yield self(x)
            return
        d, h, w = x.shape[2:]
        pieces = rearrange(self._padded(x), _SLICES_AS_BATCH).split(_SLICES_AT_ONCE)
        below = rearrange(self._below(self._down_from_top(pieces)), _SLICES_AS_BATCH)
        for start, piece in zip(range(0, d, _SLICES_AT_ONCE), pieces, strict=False):
            scores = self._scores(below[start : start + _SLICES_AT_ONCE], self.encoder[0](piece))
            yield rearrange(scores, _BATCH_AS_SLICES)[:, :, : d - start, :h, :w]

    def _down_from_top(self, pieces: Sequence[Tensor]) -> Tensor:
        depth, (h, w) = sum(map(len, pieces)), pieces[0].shape[3:]
        whole = pieces[0].new_empty(depth, 1, h // 2, w // 2, self.settings.widths[1])
        whole = rearrange(whole, "d 1 h w c -> d c 1 h w")
        for piece, part in zip(pieces, whole.split(_SLICES_AT_ONCE), strict=True):
            part.copy_(self.encoder[1][0](self.encoder[0](piece)))
        return rearrange(whole, _BATCH_AS_SLICES)

    def _padded(self, x: Tensor) -> Tensor:
        (d, h, w), (step_d, step_h, step_w) = x.shape[2:], self.settings.deepest_stride
        return F.pad(x, (0, -w % step_w, 0, -h % step_h, 0, -d % step_d))

    def _below(self, x: Tensor) -> Tensor:
        """Down from the second level, and back up to it."""
        skips = []
        for level in (self.encoder[1][1:], *self.encoder[2:]):
            x = level(x)
            skips.append(x)
        x = skips.pop()
        for level in self.decoder[:-1]:
            x = level(x, skips)
        return x

    def _scores(self, below: Tensor, top: Tensor) -> Tensor:
        return self.head(self.decoder[-1](below, [top]))

    def _kernel(self, level: int) -> Int3:
        return IN_PLANE if level < self.settings.planar_levels else CUBE

    def _step_below(self, level: int) -> Int3:
        return (1, 2, 2) if level < self.settings.planar_levels else (2, 2, 2)

    def _encoder_level(self, level: int, channels: int) -> nn.Module:
        settings = self.settings
        width, blocks, kernel = settings.widths[level], settings.blocks[level], self._kernel(level)
        if level == 0:
            entry = ConvNorm(channels, width, kernel)
        else:
            step = self._step_below(level - 1)
            entry = ConvNorm(settings.widths[level - 1], width, step, step)
        if level < settings.convolutional_levels:
            residuals = (ResidualBlock(width, kernel, kernel) for _ in range(blocks))
            return nn.Sequential(entry, nn.ReLU(inplace=True), *residuals)
        length = settings.segment_lengths[level - settings.convolutional_levels]
        return nn.Sequential(entry, MLPPLevel(width, length, blocks, settings.expansion))

    def _decoder_level(self, level: int) -> nn.Module:
        widths = self.settings.widths
        refine: nn.Module
        if self.settings.blocks[level]:
            refine = ResidualBlock(widths[level], IN_PLANE, THROUGH_PLANE)
        else:  # a level that is kept light in the encoder is light here too
            single = ConvNorm(widths[level], widths[level], self._kernel(level))
            refine = nn.Sequential(single, nn.ReLU(inplace=True))
        return Up(widths[level + 1], widths[level], self._step_below(level), refine)
