"""What a machine offers a training run, and what a step asks of it."""

from __future__ import annotations

import importlib.util
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import torch
from torch import Tensor

from phnet.networks.settings import NetworkSettings
from phnet.volume import Int3

_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
_CORE_VOXELS_A_SECOND = 300_000  # of the fast PHNet's training steps, roughly
_STEP_OVERHEAD = 2.5  # a step's peak over what its network saves: gradients, the loss, waste


@dataclass(frozen=True)
class Machine:
    """Totals and not what is free now, so that one machine always gets one plan."""

    gpu: bool = False
    memory_gb: float = 16
    cores: int = 8
    can_compile: bool = False

    @classmethod
    def of(cls, device: torch.device) -> Machine:
        memory = psutil.virtual_memory().total
        with suppress(OSError, ValueError):  # no container, or no limit
            memory = min(memory, int(_MEMORY_LIMIT.read_text()))
        if device.type == "cuda":
            memory = torch.cuda.get_device_properties(device).total_memory
        can_compile = device.type == "cuda" and importlib.util.find_spec("triton") is not None
        return cls(device.type != "cpu", memory / 1e9, torch.get_num_threads(), can_compile)

    def voxels_in(self, minutes: float) -> float:
        """About how many voxels it learns from in that time. A GPU is never short of steps."""
        return float("inf") if self.gpu else 60 * minutes * self.cores * _CORE_VOXELS_A_SECOND

    def patches_that_fit(
        self, network: NetworkSettings, patch: Int3, channels: int, classes: int
    ) -> int:
        """In half of the memory. The rest is for resident scans, validation and other programs."""
        return int(self.memory_gb * 1e9 / 2 / _step_bytes(network, patch, channels, classes))


def _step_bytes(settings: NetworkSettings, patch: Int3, channels: int, classes: int) -> float:
    """From the tensors that a pass keeps for its gradients, counted on a device without storage."""
    saved: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> Tensor:
        return saved.setdefault(id(tensor), tensor)

    with torch.device("meta"), torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
        scores = settings.build(channels, classes).supervised(torch.zeros(1, channels, *patch))
    values = sum(t.numel() for t in saved.values()) + 4 * scores.scores[0].numel()
    return 2 * values * _STEP_OVERHEAD
