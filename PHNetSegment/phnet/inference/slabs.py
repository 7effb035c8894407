"""Running a network over a volume: in one pass, or in slabs where memory is short."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass

# A slab is run with this many of the network's periods on each side, which are then dropped.
HALO_PERIODS = 1


@dataclass(frozen=True)
class Slab:
    """The slices that a network sees, and those of them that its result is kept for."""

    seen: slice
    kept: slice

    @property
    def kept_of_seen(self) -> slice:
        return slice(self.kept.start - self.seen.start, self.kept.stop - self.seen.start)


def plan_slabs(depth: int, period: int, max_depth: int) -> list[Slab]:
    """Cover `depth` slices with few slabs of `max_depth` at most, where the halos allow it.

    Every slab starts on a multiple of `period`, so MLPP's segments lie as they do in one pass.
    """
    halo = HALO_PERIODS * period
    size = max(max_depth // period, 2 * HALO_PERIODS + 1) * period
    if depth <= max(max_depth, size):
        return [Slab(slice(0, depth), slice(0, depth))]
    count = math.ceil((depth - 2 * halo) / (size - 2 * halo))
    core = math.ceil((depth - 2 * halo) / count / period) * period
    edges = [0, *range(halo + core, depth - halo, core), depth]
    return [
        Slab(slice(max(start - halo, 0), min(stop + halo, depth)), slice(start, stop))
        for start, stop in itertools.pairwise(edges)
    ]
