"""EPT-Net's dual positional transformer (DPT). Its two positions are a learned table and VSPE."""

from __future__ import annotations

import torch
from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

from phnet.networks.convolution import ChannelwiseConv
from phnet.networks.settings import EPTNetSettings
from phnet.networks.tokens import FROM_TOKENS, TO_TOKENS, TokenLevel, attend, feed_forward


class ShortenedAttention(nn.Module):
    """Each run of `sigma` tokens becomes one key and one value, so the cost is N^2 / sigma."""

    def __init__(self, width: int, heads: int, sigma: int) -> None:
        super().__init__()
        self.heads, self.sigma = heads, sigma
        self.to_queries = nn.Linear(width, width)
        self.shorten = nn.Sequential(nn.Linear(sigma * width, width), nn.LayerNorm(width))
        self.to_keys_and_values = nn.Linear(width, 2 * width, bias=False)
        self.project = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.flatten(1, 3)
        runs = F.pad(tokens, (0, 0, 0, -tokens.shape[1] % self.sigma))
        short = self.shorten(rearrange(runs, "b (n sigma) c -> b n (sigma c)", sigma=self.sigma))
        keys, values = self.to_keys_and_values(short).chunk(2, dim=-1)
        mixed = attend(self.to_queries(tokens), keys, values, self.heads, None)
        return self.project(mixed).reshape(x.shape)


class VSPE(nn.Module):
    """Voxel spatial positional embedding: a depthwise convolution over the token grid, added."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__()
        self.conv = ChannelwiseConv(width, width, kernel)

    def forward(self, x: Tensor) -> Tensor:
        return x + rearrange(self.conv(rearrange(x, FROM_TOKENS)), TO_TOKENS)


class DPTLayer(nn.Module):
    def __init__(self, settings: EPTNetSettings) -> None:
        super().__init__()
        width = settings.widths[-1]
        attention = ShortenedAttention(width, settings.heads, settings.sigma)
        self.attention = nn.Sequential(nn.LayerNorm(width), attention)
        self.feed_forward = feed_forward(width, settings.expansion)
        self.before_attention, self.before_feed_forward, self.after_feed_forward = (
            VSPE(width, settings.vspe_kernel) if settings.vspe == place else nn.Identity()
            for place in ("before_attention", "before_feed_forward", "after_feed_forward")
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.before_attention(x)
        x = self.before_feed_forward(x + self.attention(x))
        return self.after_feed_forward(x + self.feed_forward(x))


class DPT(nn.Module):
    """Overlapping embedding, learned positions, and transformer layers. Keeps its input's size."""

    def __init__(self, settings: EPTNetSettings) -> None:
        super().__init__()
        width = settings.widths[-1]
        self.embed = nn.Conv3d(width, width, 3, padding=1)
        self.positions = nn.Parameter(torch.empty(1, width, *settings.token_grid))
        nn.init.uniform_(self.positions, -0.03, 0.03)
        self.layers = TokenLevel(width, 1, (DPTLayer(settings) for _ in range(settings.dpt_layers)))

    def forward(self, x: Tensor) -> Tensor:
        positions = F.interpolate(self.positions, x.shape[2:], mode="trilinear")
        return self.layers(self.embed(x) + positions)
