"""PHNet, the permutable hybrid network: Lin, Fang, Zhang, Cheng and Chen, 2023."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import cast

from einops import rearrange
from torch import Tensor, nn

from phnet.networks import rivals
from phnet.networks.convolution import IN_PLANE, THROUGH_PLANE, ConvNorm, ResidualBlock
from phnet.networks.mlpp import MLPPBlock
from phnet.networks.network import ClassHead, Network
from phnet.networks.settings import PHNetSettings
from phnet.networks.tokens import TokenLevel

_SLICES_AT_ONCE = 4
_SLICES_AS_BATCH, _BATCH_AS_SLICES = "1 c d h w -> d c 1 h w", "d c 1 h w -> 1 c d h w"


class PHNet(Network):
    """2.5D convolution in the shallow levels, MLPP in the deep ones, a convolutional decoder."""

    settings: PHNetSettings

    def __init__(self, settings: PHNetSettings, channels: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        levels = range(len(settings.widths))
        self.encoder = nn.ModuleList(_encoder_level(settings, n, channels) for n in levels)
        self.decoder = nn.ModuleList(DecoderLevel(settings, n) for n in reversed(levels[:-1]))
        self.head = ClassHead(settings.widths[0], classes)

    def forward(self, x: Tensor) -> Tensor:
        d, h, w = x.shape[2:]
        top = self.encoder[0](self.padded(x))
        return self._scores(self._below(self._second[0](top)), top)[:, :, :d, :h, :w]

    def stream(self, x: Tensor) -> Iterator[Tensor]:
        """The top level holds most of a pass's memory, and a planar one never looks across slices.

        So its slices go through as small batches that stay in the cache, and once more on the way
        up rather than be kept.
        """
        if not self._streams:
            yield self(x)
            return
        d, h, w = x.shape[2:]
        pieces = rearrange(self.padded(x), _SLICES_AS_BATCH).split(_SLICES_AT_ONCE)
        below = rearrange(self._below(self._down_from_top(pieces)), _SLICES_AS_BATCH)
        for start, piece in zip(range(0, d, _SLICES_AT_ONCE), pieces, strict=False):
            scores = self._scores(below[start : start + _SLICES_AT_ONCE], self.encoder[0](piece))
            yield rearrange(scores, _BATCH_AS_SLICES)[:, :, : d - start, :h, :w]

    def values_per_voxel(self, classes: int) -> int:
        # A stream's peak is four tensors of the second level, which has a quarter of the voxels.
        return self.settings.widths[1] if self._streams else super().values_per_voxel(classes)

    @property
    def _streams(self) -> bool:
        settings = self.settings
        return bool(settings.planar_levels and not settings.blocks[0] and not settings.needs_tiles)

    @property
    def _second(self) -> nn.Sequential:
        """The second level. Its first module is the step down from the top."""
        return cast(nn.Sequential, self.encoder[1])

    def _down_from_top(self, pieces: Sequence[Tensor]) -> Tensor:
        depth, (h, w) = sum(map(len, pieces)), pieces[0].shape[3:]
        whole = pieces[0].new_empty(depth, 1, h // 2, w // 2, self.settings.widths[1])
        whole = rearrange(whole, "d 1 h w c -> d c 1 h w")
        for piece, part in zip(pieces, whole.split(_SLICES_AT_ONCE), strict=True):
            part.copy_(self._second[0](self.encoder[0](piece)))
        return rearrange(whole, _BATCH_AS_SLICES)

    def _below(self, x: Tensor) -> Tensor:
        """Down from the second level, and back up to it."""
        skips = []
        for level in (self._second[1:], *self.encoder[2:]):
            x = level(x)
            skips.append(x)
        x = skips.pop()
        for level in self.decoder[:-1]:
            x = level(x, skips)
        return x

    def _scores(self, below: Tensor, top: Tensor) -> Tensor:
        return self.head(self.decoder[-1](below, [top]))


class DecoderLevel(nn.Module):
    """A transposed convolution, the skip added, and a residual block with factorised kernels."""

    def __init__(self, settings: PHNetSettings, level: int) -> None:
        super().__init__()
        width, step = settings.widths[level], settings.step_into(level + 1)
        self.enlarge = nn.ConvTranspose3d(settings.widths[level + 1], width, step, step, bias=False)
        self.refine: nn.Module
        if settings.blocks[level]:
            self.refine = ResidualBlock(width, width, settings.norm, IN_PLANE, THROUGH_PLANE)
        else:  # a level that is kept light in the encoder is light here too
            single = ConvNorm(width, width, settings.norm, settings.kernel(level))
            self.refine = nn.Sequential(single, nn.ReLU(inplace=True))

    def forward(self, x: Tensor, skips: list[Tensor]) -> Tensor:
        """Takes the last skip off the list, so that its memory is free before `refine` runs."""
        return self.refine(self.enlarge(x).add_(skips.pop()))


def _encoder_level(settings: PHNetSettings, level: int, channels: int) -> nn.Sequential:
    inputs, width = (channels, *settings.widths)[level : level + 2]
    norm, kernel, step = settings.norm, settings.kernel(level), settings.step_into(level)
    blocks = range(settings.blocks[level])
    if settings.block(level) == "conv" and settings.pooling:
        residuals = (
            ResidualBlock(width if n else inputs, width, norm, kernel, kernel) for n in blocks
        )
        return nn.Sequential(nn.MaxPool3d(step) if level else nn.Identity(), *residuals)
    entry = ConvNorm(inputs, width, norm, step if level else kernel, step)
    if settings.block(level) == "conv" or not blocks:
        residuals = (ResidualBlock(width, width, norm, kernel, kernel) for _ in blocks)
        return nn.Sequential(entry, nn.ReLU(inplace=True), *residuals)
    tokens = (_token_block(settings, level, n) for n in blocks)
    return nn.Sequential(entry, TokenLevel(width, settings.segment_length(level), tokens))


def _token_block(settings: PHNetSettings, level: int, index: int) -> nn.Module:
    width, length = settings.widths[level], settings.segment_length(level)
    expansion, dropout = settings.expansion, settings.dropout
    if settings.block(level) == "mlpp":
        return MLPPBlock(width, length, expansion, settings.auxiliary_attention, dropout)
    shift = index % 2 * length // 2  # Swin moves every second block's windows by half
    mixings: dict[str, Callable[[], nn.Module]] = {
        "attention": lambda: rivals.InWindows(rivals.SwinAttention(width, length), length, shift),
        "mixer": lambda: rivals.InWindows(rivals.TokenMixing(width, 2 * length), 2 * length),
        "shift": lambda: rivals.ShiftMLP(width),
        "wave": lambda: rivals.WaveMLP(width),
    }
    return rivals.RivalBlock(mixings[settings.block(level)](), width, expansion, dropout)
