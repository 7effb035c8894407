"""The blocks that the PHNet paper sets against MLPP, each carried over from 2D to 3D."""

from __future__ import annotations

import math

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phnet.networks.convolution import ChannelwiseConv
from phnet.networks.tokens import FROM_TOKENS, TO_TOKENS, attend, feed_forward, pad_tokens


class RivalBlock(nn.Module):
    """`mixing` in the place of IP and TP, and the same feed-forward part as MLPP's."""

    def __init__(self, mixing: nn.Module, width: int, expansion: int, dropout: float) -> None:
        super().__init__()
        self.mixing = nn.Sequential(nn.LayerNorm(width), mixing)
        self.feed_forward = feed_forward(width, expansion)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.drop(self.mixing(x))
        return x + self.drop(self.feed_forward(x))


class InWindows(nn.Module):
    """Give `inner` each cube, of a lattice moved by `shift`, as (batch, token, channel)."""

    def __init__(self, inner: nn.Module, side: int, shift: int = 0) -> None:
        super().__init__()
        self.inner, self.side, self.shift = inner, side, shift

    def forward(self, x: Tensor) -> Tensor:
        own = tuple(slice(self.shift, self.shift + size) for size in x.shape[1:4])
        x = pad_tokens(x, self.side, before=self.shift)
        grid, windows = "b (d z) (h y) (w x) c", "(b d h w) (z y x) c"
        sizes = dict.fromkeys("zyx", self.side)
        sizes |= {axis: size // self.side for axis, size in zip("dhw", x.shape[1:4], strict=True)}
        mixed = self.inner(rearrange(x, f"{grid} -> {windows}", **sizes))
        return rearrange(mixed, f"{windows} -> {grid}", **sizes)[:, *own]


class SwinAttention(nn.Module):
    """Attention within one window, with a learned bias for each offset (Liu et al. 2021)."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side, self.heads = side, math.gcd(width, max(width // 16, 1))
        self.to_qkv = nn.Linear(width, 3 * width, bias=False)
        self.offset_bias = nn.Parameter(torch.zeros(self.heads, (2 * side - 1) ** 3))
        self.project = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        places = torch.cartesian_prod(*[torch.arange(self.side, device=x.device)] * 3)
        d, h, w = (places[:, None] - places + self.side - 1).unbind(-1)
        span = 2 * self.side - 1
        queries, keys, values = self.to_qkv(x).chunk(3, dim=-1)
        bias = self.offset_bias[:, (d * span + h) * span + w].to(queries.dtype)
        return self.project(attend(queries, keys, values, self.heads, bias))


class TokenMixing(nn.Module):
    """MLP-Mixer (Tolstikhin et al. 2021): one MLP over a window's tokens, for each channel."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        tokens, hidden = side**3, max(width // 2, 1)
        self.mlp = nn.Sequential(
            nn.Linear(tokens, hidden), nn.GELU(), nn.Linear(hidden, tokens, bias=False)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.mlp(x.mT).mT


class ShiftMLP(nn.Module):
    """UNeXt's (Valanarasu and Patel 2022): channel groups move -2 to 2 voxels, then mix."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.along_width, self.along_height, self.along_depth = (
            nn.Linear(width, width) for _ in range(3)
        )
        self.local = ChannelwiseConv(width, width, 3)

    def forward(self, x: Tensor) -> Tensor:
        x = rearrange(self.along_width(_shifted(x, 3)), FROM_TOKENS)
        x = F.gelu(rearrange(self.local(x), TO_TOKENS))
        return self.along_depth(_shifted(self.along_height(_shifted(x, 2)), 1))


def _shifted(x: Tensor, axis: int) -> Tensor:
    padded = F.pad(x.movedim(axis, -2), (0, 0, 2, 2)).movedim(-2, axis)
    groups = enumerate(padded.tensor_split(5, dim=-1))
    return torch.cat([group.narrow(axis, n, x.shape[axis]) for n, group in groups], dim=-1)


class WaveMLP(nn.Module):
    """Wave-MLP (Tang et al. 2022): tokens are waves, summed over 7 voxels of each axis."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.amplitudes_and_phases = nn.Linear(width, 6 * width)
        self.sums = nn.ModuleList(
            ChannelwiseConv(2 * width, width, kernel, bias=False)
            for kernel in ((7, 1, 1), (1, 7, 1), (1, 1, 7))
        )
        self.along_channels, self.project = nn.Linear(width, width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        waves = rearrange(self.amplitudes_and_phases(x), "... (a p c) -> a p ... c", a=3, p=2)
        mixed = self.along_channels(x)
        for (amplitude, phase), summed in zip(waves, self.sums, strict=True):
            parts = rearrange(
                [amplitude * phase.cos(), amplitude * phase.sin()], "p ... c -> ... (c p)"
            )
            mixed = mixed + rearrange(summed(rearrange(parts, FROM_TOKENS)), TO_TOKENS)
        return self.project(mixed)
