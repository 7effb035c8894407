"""What MLP and attention blocks share. They work on (batch, depth, height, width, channel)."""

from __future__ import annotations

from collections.abc import Iterable

from einops import rearrange
from torch import Tensor, nn
from torch.nn import functional as F

TO_TOKENS, FROM_TOKENS = "b c d h w -> b d h w c", "b d h w c -> b c d h w"


def feed_forward(width: int, expansion: int) -> nn.Sequential:
    """Layer norm, and two linear layers with a GELU between them."""
    hidden = expansion * width
    return nn.Sequential(
        nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
    )


def pad_tokens(x: Tensor, multiple: int, before: int = 0) -> Tensor:
    """Zeros: `before` of them ahead of each axis, and after it up to a multiple."""
    d, h, w = (-(size + before) % multiple for size in x.shape[1:4])
    return F.pad(x, (0, 0, before, w, before, h, before, d))


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, heads: int, bias: Tensor | None
) -> Tensor:
    """Multi-head attention on (batch, token, channel)."""
    q, k, v = (rearrange(t, "b n (h c) -> b h n c", h=heads) for t in (queries, keys, values))
    return rearrange(F.scaled_dot_product_attention(q, k, v, bias), "b h n c -> b n (h c)")


class TokenLevel(nn.Module):
    """Blocks on a (batch, channel, depth, height, width) grid, padded to a multiple of `length`."""

    def __init__(self, width: int, length: int, blocks: Iterable[nn.Module]) -> None:
        super().__init__()
        self.length = length
        self.blocks = nn.Sequential(*blocks)
        self.norm = nn.LayerNorm(width)

    def forward(self, x: Tensor) -> Tensor:
        d, h, w = x.shape[2:]
        x = self.blocks(pad_tokens(rearrange(x, TO_TOKENS), self.length))
        return rearrange(self.norm(x[:, :d, :h, :w]), FROM_TOKENS)
