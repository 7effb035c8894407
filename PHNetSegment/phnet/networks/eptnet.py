"""EPT-Net, the edge perception transformer network: nnU-Net's network with DPT and EWG."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from phnet.networks.convolution import leaky_unit
from phnet.networks.dpt import DPT
from phnet.networks.ewg import EdgeWeightGuidance, priority
from phnet.networks.network import ClassHead, Network, Supervised
from phnet.networks.settings import EPTNetSettings

_UNSUPERVISED_LEVELS = 2  # the deepest, as in nnU-Net: too few voxels to hold an organ


class EPTNet(Network):
    settings: EPTNetSettings

    def __init__(self, settings: EPTNetSettings, channels: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        widths, levels = settings.widths, range(len(settings.widths))
        self.encoder = nn.ModuleList(_encoder_level(settings, n, channels) for n in levels)
        self.decoder = nn.ModuleList(DecoderLevel(settings, n) for n in levels[:-1])
        supervised = widths[:-_UNSUPERVISED_LEVELS] or widths[:1]
        self.heads = nn.ModuleList(ClassHead(width, classes) for width in supervised)
        self.ewg = self.edge_head = None
        if settings.edge_guidance:
            self.ewg = EdgeWeightGuidance(widths[0], widths[1], settings.xi)
            self.edge_head = nn.Conv3d(widths[0], 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        d, h, w = x.shape[2:]
        decoded, _ = self._decode(self.padded(x))
        return self.heads[0](decoded[0])[:, :, :d, :h, :w]

    def supervised(self, x: Tensor) -> Supervised:
        """Deep supervision and the edge head. `x` must need no padding."""
        decoded, guidance = self._decode(x)
        scores = [head(features) for head, features in zip(self.heads, decoded, strict=False)]
        return Supervised(scores, self.edge_head(guidance[0]) if self.edge_head else None)

    def priority_map(self, x: Tensor) -> Tensor:
        """The last WA's weights, averaged over its channels."""
        if self.ewg is None:
            raise ValueError("this EPT-Net has no edge guidance")
        d1 = self.encoder[0](x)
        guidance = self.ewg.shallow_guidance(d1, self.encoder[1](d1))
        return priority(guidance.float(), self.settings.xi).mean(dim=1, keepdim=True)

    def _decode(self, x: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The decoder's outputs from fine to coarse, and EWG's output if there is one."""
        skips = []
        for level in self.encoder:
            x = level(x)
            skips.append(x)
        guidance = [self.ewg(skips[0], skips[1])] if self.ewg else []
        decoded = [skips.pop()]
        for level in reversed(self.decoder):
            decoded.insert(0, level(decoded[0], skips.pop(), *([] if skips else guidance)))
        return decoded, guidance


class DecoderLevel(nn.Module):
    """A transposed convolution, joined with the skip (and at the top with EWG), and two units."""

    def __init__(self, settings: EPTNetSettings, level: int) -> None:
        super().__init__()
        width, step = settings.widths[level], settings.step_into(level + 1)
        joined = 3 if level == 0 and settings.edge_guidance else 2
        kernel = settings.kernel(level)
        self.enlarge = nn.ConvTranspose3d(settings.widths[level + 1], width, step, step, bias=False)
        self.refine = nn.Sequential(
            leaky_unit(joined * width, width, kernel), leaky_unit(width, width, kernel)
        )

    def forward(self, x: Tensor, *skips: Tensor) -> Tensor:
        return self.refine(torch.cat([self.enlarge(x), *skips], dim=1))


def _encoder_level(settings: EPTNetSettings, level: int, channels: int) -> nn.Sequential:
    inputs, width = (channels, *settings.widths)[level : level + 2]
    kernel = settings.kernel(level)
    entry = leaky_unit(inputs, width, kernel, settings.step_into(level))
    if level == len(settings.widths) - 1 and settings.dpt_layers:
        return nn.Sequential(entry, DPT(settings))
    return nn.Sequential(entry, leaky_unit(width, width, kernel))
