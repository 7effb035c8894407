"""Settings for a process of our own: a command or the worker, never a user's Python."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager


def use_huge_pages() -> None:
    """Call before torch allocates. On Linux, page faults otherwise take a third of a pass."""
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector from walking torch's many objects, now and when Python ends."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
