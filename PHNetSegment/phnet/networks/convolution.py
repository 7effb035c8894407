"""Convolutional blocks. Tensors are (batch, channel, depth, height, width)."""

from __future__ import annotations

from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from phnet.volume import Int3

POINT: Int3 = (1, 1, 1)
IN_PLANE: Int3 = (1, 3, 3)
THROUGH_PLANE: Int3 = (3, 1, 1)
CUBE: Int3 = (3, 3, 3)


class ConvNorm(nn.Module):
    """A convolution and its batch norm. With a stride, the kernel is the stride."""

    def __init__(self, inputs: int, outputs: int, kernel: Int3, stride: Int3 = POINT) -> None:
        super().__init__()
        d, h, w = ((k - s) // 2 for k, s in zip(kernel, stride, strict=True))
        self.conv = nn.Conv3d(inputs, outputs, kernel, stride, (d, h, w), bias=False)
        self.norm: nn.Module = nn.BatchNorm3d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.norm(self.conv(x))

    def fold(self) -> None:
        """Move the norm's statistics into the convolution, which saves a pass over memory."""
        if isinstance(self.norm, nn.BatchNorm3d):
            self.conv, self.norm = fuse_conv_bn_eval(self.conv, self.norm), nn.Identity()


class ResidualBlock(nn.Module):
    """Conv-norm-ReLU twice, with the input added before the last ReLU."""

    def __init__(self, width: int, first: Int3, second: Int3) -> None:
        super().__init__()
        self.first = ConvNorm(width, width, first)
        self.second = ConvNorm(width, width, second)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu_()).add_(x).relu_()


class Up(nn.Module):
    """One decoder level: a transposed convolution, the skip added, then `refine`."""

    def __init__(self, inputs: int, outputs: int, stride: Int3, refine: nn.Module) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose3d(inputs, outputs, stride, stride, bias=False)
        self.refine = refine

    def forward(self, x: Tensor, skips: list[Tensor]) -> Tensor:
        """Takes the last skip off the list, so that its memory is free before `refine` runs."""
        return self.refine(self.enlarge(x).add_(skips.pop()))
