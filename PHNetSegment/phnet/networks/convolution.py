"""Convolutional blocks. Tensors are (batch, channel, depth, height, width)."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.fusion import fuse_conv_bn_eval

from phnet.networks.settings import Norm
from phnet.volume import Int3

POINT: Int3 = (1, 1, 1)
IN_PLANE: Int3 = (1, 3, 3)
THROUGH_PLANE: Int3 = (3, 1, 1)
CUBE: Int3 = (3, 3, 3)


def standardised(
    x: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, epsilon: float = 1e-5
) -> Tensor:
    """(x - mean) / sqrt(variance + epsilon) over space, for each sample and channel.

    This is batch norm of one sample at a time, which unlike `instance_norm` keeps channels last.
    """
    each = [F.batch_norm(one, None, None, weight, bias, True, eps=epsilon) for one in x.split(1)]
    return torch.cat(each) if len(each) > 1 else each[0]


class InstanceNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight, self.bias = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))

    def forward(self, x: Tensor) -> Tensor:
        return standardised(x, self.weight, self.bias)


class ChannelwiseConv(nn.Conv3d):
    """A convolution with a group for each output channel, which keeps its input's size.

    It trains in fp32: in bf16 on a CPU, torch 2.13 gets the gradient of a kernel that is deeper
    than its grid wrong.
    """

    def __init__(self, inputs: int, outputs: int, kernel: int | Int3, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding="same", groups=outputs, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.to(self.weight.dtype))


class ConvNorm(nn.Module):
    """A convolution and its norm."""

    def __init__(
        self, inputs: int, outputs: int, norm: Norm, kernel: Int3, stride: Int3 = POINT
    ) -> None:
        super().__init__()
        d, h, w = ((size - 1) // 2 for size in kernel)
        self.conv = nn.Conv3d(inputs, outputs, kernel, stride, (d, h, w), bias=False)
        self.norm: nn.Module = (nn.BatchNorm3d if norm == "batch" else InstanceNorm)(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))

    def fold(self) -> None:
        """Move a batch norm's statistics into the convolution, which saves a pass over memory."""
        if isinstance(self.norm, nn.BatchNorm3d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class ResidualBlock(nn.Module):
    """Conv-norm-ReLU twice, with the input added before the last ReLU."""

    def __init__(self, inputs: int, outputs: int, norm: Norm, first: Int3, second: Int3) -> None:
        super().__init__()
        self.first = ConvNorm(inputs, outputs, norm, first)
        self.second = ConvNorm(outputs, outputs, norm, second)
        self.shortcut = (
            nn.Identity() if inputs == outputs else ConvNorm(inputs, outputs, norm, POINT)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(self.shortcut(x)).relu_()


def leaky_unit(inputs: int, outputs: int, kernel: Int3, stride: Int3 = POINT) -> nn.Sequential:
    """nnU-Net's unit: convolution, instance norm, leaky ReLU."""
    conv = ConvNorm(inputs, outputs, "instance", kernel, stride)
    return nn.Sequential(conv, nn.LeakyReLU(inplace=True))
