"""EPT-Net's edge weight guidance (EWG): shallow guidance (SG) with weighted attention (WA)."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phnet.networks.convolution import CUBE, POINT, leaky_unit, standardised


def priority(t: Tensor, xi: float) -> Tensor:
    """sigmoid((t - mu)^2 / (4 (v + xi)) + 1/2), with each channel's own mean and variance."""
    return torch.sigmoid(standardised(t, epsilon=xi).square() / 4 + 0.5)


def weighted_attention(t: Tensor, xi: float) -> Tensor:
    """WA has no parameters: it favours the voxels that stand out from their channel."""
    return t * priority(t, xi)


class EdgeWeightGuidance(nn.Module):
    """WA(conv1(concat(WA(conv3(D1)), WA(conv3(up(D2)))))), of the first two encoder outputs."""

    def __init__(self, first_width: int, second_width: int, xi: float) -> None:
        super().__init__()
        self.xi = xi
        self.from_first = leaky_unit(first_width, first_width, CUBE)
        self.from_second = leaky_unit(second_width, first_width, CUBE)
        self.fuse = leaky_unit(2 * first_width, first_width, POINT)

    def forward(self, d1: Tensor, d2: Tensor) -> Tensor:
        return weighted_attention(self.shallow_guidance(d1, d2), self.xi)

    def shallow_guidance(self, d1: Tensor, d2: Tensor) -> Tensor:
        up = F.interpolate(d2, d1.shape[2:], mode="trilinear")
        branches = self.from_first(d1), self.from_second(up)
        return self.fuse(torch.cat([weighted_attention(t, self.xi) for t in branches], dim=1))
