"""A network on its tuned path: folded norms, channels-last, the device's fastest precision."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from phnet.errors import PHNetError
from phnet.inference.device import fastest_dtype
from phnet.inference.prepare import Prepared
from phnet.inference.tiling import Progress, in_slabs, in_tiles
from phnet.model.file import Model
from phnet.networks.convolution import ConvNorm
from phnet.networks.network import Network

MAX_MEMORY_GB = 16  # for one tile, or the thinnest slab


def run_model(
    model: Model, prepared: Prepared, device: torch.device, memory_mb: float, progress: Progress
) -> Iterator[Tensor]:
    """The (class, depth, height, width) scores of a prepared scan, in runs of slices."""
    dtype = fastest_dtype(device)
    network = folded(model.network).to(device, dtype).channels_last()
    image = torch.from_numpy(prepared.voxels).to(device, dtype)
    classes, window = len(model.description.organs) + 1, model.stage.window
    channels, depth, *plane = image.shape
    voxel_mb = (network.values_per_voxel(classes) + channels - 1) * dtype.itemsize / 1e6
    slice_mb = math.prod(plane) * voxel_mb
    if window:
        blended_mb = window[0] * math.prod(map(max, plane, window[1:])) * classes * 4 / 1e6
        _check_memory(math.prod(window) * voxel_mb + blended_mb)
        return in_tiles(network, image, window, progress)
    _check_memory(min(depth, 3 * network.settings.period[0]) * slice_mb)
    return in_slabs(network, image, int(memory_mb / slice_mb), progress)


def _check_memory(least_mb: float) -> None:
    if least_mb > MAX_MEMORY_GB * 1000:
        raise PHNetError(
            f"The model needs {least_mb / 1000:.0f} GB for this scan; the limit is {MAX_MEMORY_GB}."
        )


def folded(network: Network) -> Network:
    """A copy that computes the same, without its batch norms."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        if isinstance(module, ConvNorm):
            module.fold()
    return network
