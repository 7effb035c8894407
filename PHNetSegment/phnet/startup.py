"""Settings for a process of our own: a command or the worker, never a user's Python."""

from __future__ import annotations

import gc
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def tune_process() -> None:
    """Call before torch is imported. What the user has set stays."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages, which spare Linux page faults
    if cores := _cores_allowed():
        os.environ.setdefault("OMP_NUM_THREADS", str(cores))


def _cores_allowed() -> int | None:
    """A container's share, if that is under half of the machine, whose cores torch would count."""
    try:
        quota, period = map(int, _CPU_QUOTA.read_text().split())
    except (OSError, ValueError):  # no such file, or "max"
        return None
    cores = math.ceil(quota / period)
    return cores if 2 * cores <= (os.cpu_count() or 1) else None


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from walking torch's many objects, now and when Python ends.

    A thread that unpacks a scan meanwhile waits its turn after each piece, so turns are short.
    """
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        sys.setswitchinterval(interval)
