"""A network on its tuned path: folded norms, channels-last, the device's fastest precision."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from phnet.inference.device import fastest_dtype
from phnet.inference.tiling import Progress, in_slabs, in_tiles
from phnet.model.file import Model
from phnet.networks.convolution import ConvNorm
from phnet.networks.network import Network
from phnet.volume import Volume


def run_model(
    model: Model, volume: Volume, device: torch.device, memory_mb: float, progress: Progress
) -> Iterator[Tensor]:
    """The (class, depth, height, width) scores of a prepared volume, in runs of slices."""
    dtype = fastest_dtype(device)
    network = folded(model.network).to(device, dtype).channels_last()
    image = torch.from_numpy(volume.voxels).to(device, dtype)
    if window := model.stage.window:
        return in_tiles(network, image, window, progress)
    values = network.values_per_voxel(len(model.description.organs) + 1)
    slice_mb = math.prod(image.shape[1:]) * values * dtype.itemsize / 1e6
    return in_slabs(network, image, int(memory_mb / slice_mb), progress)


def folded(network: Network) -> Network:
    """A copy that computes the same, without its batch norms."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        if isinstance(module, ConvNorm):
            module.fold()
    return network
