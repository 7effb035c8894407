"""The least that some work could take on this machine."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_hook

from costs import Cost, run_here, typical
from phnet.inference.device import fastest_dtype

_SIDE = 2048
_PRODUCT_SECONDS: list[float] = []


def flops_a_second() -> float:
    """The best so far of a large matrix product, in the precision that the networks use.

    A slow spell of the machine can halve it for seconds, so it is tried anew at each call.
    """
    matrix = torch.rand(_SIDE, _SIDE, dtype=fastest_dtype(torch.device("cpu")))
    _PRODUCT_SECONDS.append(least_seconds(lambda: matrix @ matrix, rounds=40))
    return 2 * _SIDE**3 / min(_PRODUCT_SECONDS)


def cost_and_flop_seconds(work: Callable[[], object]) -> tuple[Cost, float]:
    """The floor is that of the convolutions and linear layers that the work runs forwards."""
    runs: list[int] = []

    def count(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv3d | nn.Linear | nn.ConvTranspose3d):
            values = inputs[0] if isinstance(layer, nn.ConvTranspose3d) else output
            runs[-1] += 2 * values.numel() * layer.weight.shape[1:].numel()

    def run() -> Cost:
        runs.append(0)
        return run_here(work)

    flops_a_second()
    with register_module_forward_hook(count):
        cost = typical(run)
    return cost, runs[-1] / flops_a_second()


def least_seconds(work: Callable[[], object], rounds: int = 3) -> float:
    """A virtual machine may be slow to give fresh memory, and a slow floor would flatter us."""
    return min(run_here(work).seconds for _ in range(rounds))
