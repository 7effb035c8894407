"""The network on its tuned path: folded norms, channels-last, the device's fastest precision."""

from __future__ import annotations

import copy
import logging
import math
from collections.abc import Callable

import numpy as np
import torch

from phnet.errors import PHNetError
from phnet.inference.decision import Decision, decide
from phnet.inference.device import fastest_dtype
from phnet.inference.slabs import plan_slabs
from phnet.networks.convolution import ConvNorm
from phnet.networks.phnet import PHNet
from phnet.volume import Volume

logger = logging.getLogger(__name__)

_CPU_MEMORY_MB = 700  # keeps the whole process, on a usual CT, under 1.25 GB
_GPU_MEMORY_MB = 4000


def run_network(
    network: PHNet,
    volume: Volume,
    device: torch.device,
    memory_mb: float | None,
    progress: Callable[[float], object],
) -> Decision:
    """Decide each voxel of a prepared volume. If a GPU fills or overflows, the CPU takes over."""
    if device.type != "cpu":
        try:
            return _run(network, volume, device, memory_mb or _GPU_MEMORY_MB, progress)
        except (torch.cuda.OutOfMemoryError, FloatingPointError) as error:
            logger.warning("The GPU failed, so the CPU is used: %.60s", error)
    try:
        return _run(network, volume, torch.device("cpu"), memory_mb or _CPU_MEMORY_MB, progress)
    except FloatingPointError as error:
        raise PHNetError(f"The model cannot be used: {error}.") from error


@torch.inference_mode()
def _run(
    network: PHNet,
    volume: Volume,
    device: torch.device,
    memory_mb: float,
    progress: Callable[[float], object],
) -> Decision:
    dtype = fastest_dtype(device)
    network = folded(network).to(device, dtype, memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
    depth, *plane = volume.voxels.shape
    slice_mb = math.prod(plane) * _values_per_voxel(network) * dtype.itemsize / 1e6
    slabs = plan_slabs(depth, network.settings.period[0], int(memory_mb / slice_mb))
    decision = Decision(np.empty(volume.voxels.shape, np.uint8), np.empty_like(volume.voxels))
    for slab in slabs:
        image = torch.from_numpy(volume.voxels[slab.seen]).to(device, dtype)
        runs = [decide(scores[0]) for scores in network.stream(image[None, None])]
        classes, lead = (
            torch.cat(parts)[slab.kept_of_seen].cpu() for parts in zip(*runs, strict=True)
        )
        if not lead.sum().isfinite():
            raise FloatingPointError("the network's scores are not finite")
        decision.classes[slab.kept], decision.lead[slab.kept] = classes.numpy(), lead.numpy()
        progress(slab.kept.stop / depth)
    return decision


def folded(network: PHNet) -> PHNet:
    """A copy that computes the same, without its batch norms."""
    network = copy.deepcopy(network).eval()
    for module in list(network.modules()):
        if isinstance(module, ConvNorm):
            module.fold()
    return network


def _values_per_voxel(network: PHNet) -> int:
    """About how many values a pass holds at its peak, for each voxel of its input."""
    top, second = network.settings.widths[:2]
    if network.settings.planar_levels:
        return second  # four tensors of the second level, which has a quarter of the voxels
    return max(4 * top, top + 3 * network.head.out_channels)
