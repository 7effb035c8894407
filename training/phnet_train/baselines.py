"""MONAI's networks, to compare with under the same trainer.

Their model files open only where this module is imported, so not in Slicer or `phnet segment`.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from phnet.networks.network import Network
from phnet.networks.settings import NetworkSettings
from phnet.volume import Int3

_SIZE_MULTIPLE = 32  # what UNETR and SwinUNETR need


@dataclass(frozen=True)
class MonaiSettings(NetworkSettings):
    """The U-Nets follow `widths` and `planar_levels`. The transformers take the first width."""

    architecture: Literal["monai"] = "monai"
    widths: tuple[int, ...] = (32, 64, 128, 256, 320)
    name: Literal["unet", "dynunet", "unetr", "swinunetr"] = "unet"
    size: Int3 = (96, 96, 96)  # UNETR is built for one size of input

    def build(self, channels: int, classes: int) -> Network:
        return MonaiNetwork(self, channels, classes)


class MonaiNetwork(Network):
    settings: MonaiSettings

    def __init__(self, settings: MonaiSettings, channels: int, classes: int) -> None:
        super().__init__()
        self.settings = settings
        self.size = settings.size
        if settings.name in ("unetr", "swinunetr"):  # instance norm needs two voxels at the bottom
            d, h, w = (-(-n // _SIZE_MULTIPLE) * _SIZE_MULTIPLE for n in settings.size)
            self.size = d, max(h, 2 * _SIZE_MULTIPLE), w
        with torch.device("cpu"):  # SwinUNETR cannot be built without storage
            self.inner = _inner(settings, channels, classes, self.size)

    def forward(self, x: Tensor) -> Tensor:
        """`x` is at most `settings.size`."""
        (d, h, w), (full_d, full_h, full_w) = x.shape[2:], self.size
        x = F.pad(x, (0, full_w - w, 0, full_h - h, 0, full_d - d))
        return self.inner(x)[:, :, :d, :h, :w]


def _inner(settings: MonaiSettings, channels: int, classes: int, size: Int3) -> nn.Module:
    from monai.networks import nets  # slow to import, and only one study needs it

    widths, levels = settings.widths, range(len(settings.widths))
    steps, kernels = [settings.step_into(n) for n in levels], [settings.kernel(n) for n in levels]
    match settings.name:
        case "unet":
            return nets.UNet(3, channels, classes, widths, steps[1:], num_res_units=2)
        case "dynunet":
            return nets.DynUNet(3, channels, classes, kernels, steps, steps[1:], filters=widths)
        case "unetr":  # its published size has a first width of 16
            unetr = nets.UNETR(channels, classes, size, widths[0], 48 * widths[0], 192 * widths[0])
            for block in unetr.vit.blocks:  # MONAI makes these, and never runs them
                block.cross_attn = block.norm_cross_attn = None
            return unetr
        case "swinunetr":
            return nets.SwinUNETR(channels, classes, feature_size=widths[0])
