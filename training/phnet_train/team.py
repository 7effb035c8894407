"""The processes that `torchrun` started for one run. A process on its own is a team of one."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

T = TypeVar("T")

_PATIENCE = timedelta(hours=12)  # the others wait while the first process prepares a large set


def size() -> int:
    return distributed.get_world_size() if _is_joined() else 1


def rank() -> int:
    return distributed.get_rank() if _is_joined() else 0


def is_first() -> bool:
    """The first process alone writes files and logs."""
    return rank() == 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Meet the others, if there are any. Each takes the GPU of its local rank."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "LOCAL_RANK" not in os.environ:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=_PATIENCE)
    if not is_first():
        logging.getLogger("phnet_train").setLevel(logging.ERROR)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def own(device: torch.device) -> torch.device:
    """This process's GPU by its number, which a second thread would not know otherwise."""
    return torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" else device


def wait() -> None:
    largest(0)


def largest(*numbers: float) -> list[float]:
    """Each number's largest value in the team, so that all decide alike."""
    values = torch.tensor(numbers, dtype=torch.float64)
    if size() > 1:
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values.tolist()


def gathered(ours: list[T]) -> list[T]:
    """Every process's list, joined in the order of their ranks."""
    lists: list[Any] = [ours] * size()
    if size() > 1:
        distributed.all_gather_object(lists, ours)
    return [item for one in lists for item in one]


def summed(ours: Tensor) -> Tensor:
    """The team's sum. `synchronised` averages gradients, so our part's counts `size` times."""
    if size() == 1:
        return ours
    total = ours.detach().clone()
    distributed.all_reduce(total)
    return total + size() * (ours - ours.detach())


def synchronised(module: nn.Module) -> nn.Module:
    return nn.parallel.DistributedDataParallel(module) if size() > 1 else module


def _is_joined() -> bool:
    return distributed.is_available() and distributed.is_initialized()
