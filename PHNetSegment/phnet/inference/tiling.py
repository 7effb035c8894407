"""Cutting a volume up for a network, and putting the scores together again.

Both ways take a (channel, depth, height, width) image, and yield (class, depth, height, width)
scores as runs of slices, from first to last, so nothing needs to hold the scores of a whole scan.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from phnet.networks.network import Network
from phnet.volume import Int3

Progress = Callable[[float], object]

OVERLAP = 0.5
_SIGMA = 1 / 8  # of the window


@dataclass(frozen=True)
class Slab:
    """The slices that a network sees, and those of them that its result is kept for."""

    seen: slice
    kept: slice


def plan_slabs(depth: int, period: int, max_depth: int) -> list[Slab]:
    """Cover `depth` slices with few slabs of `max_depth` at most, where the halos allow it.

    Every slab starts on a multiple of `period`, so MLPP's segments lie as they do in one pass.
    Its halo is one period on each side.
    """
    size = max(max_depth // period, 3) * period
    if depth <= max(max_depth, size):
        return [Slab(slice(0, depth), slice(0, depth))]
    count = math.ceil((depth - 2 * period) / (size - 2 * period))
    core = math.ceil((depth - 2 * period) / count / period) * period
    edges = [0, *range(period + core, depth - period, core), depth]
    return [
        Slab(slice(max(start - period, 0), min(stop + period, depth)), slice(start, stop))
        for start, stop in itertools.pairwise(edges)
    ]


def in_slabs(
    network: Network, image: Tensor, max_depth: int, progress: Progress
) -> Iterator[Tensor]:
    """One pass, or slabs where memory is short, for a network that needs no tiles."""
    depth = image.shape[1]
    for slab in plan_slabs(depth, network.settings.period[0], max_depth):
        at = slab.seen.start
        for scores in network.stream(image[None, :, slab.seen]):
            yield scores[0, :, max(slab.kept.start - at, 0) : max(slab.kept.stop - at, 0)]
            at += scores.shape[2]
        progress(slab.kept.stop / depth)


def tile_starts(size: int, window: int) -> list[int]:
    """Evenly spread, from the first voxel to the last, overlapping by half or more."""
    count = math.ceil((size - window) / (window * (1 - OVERLAP))) + 1
    return np.linspace(0, size - window, count).round().astype(int).tolist()


def in_tiles(
    run: Callable[[Tensor], Tensor], image: Tensor, window: Int3, progress: Progress
) -> Iterator[Tensor]:
    """Overlapping windows, blended with Gaussian weights. A smaller scan is centred in them."""
    lacking = [max(w - size, 0) for w, size in zip(window, image.shape[1:], strict=True)]
    own = [slice(n // 2, n // 2 + size) for n, size in zip(lacking, image.shape[1:], strict=True)]
    image = F.pad(image, [side for n in reversed(lacking) for side in (n // 2, n - n // 2)])
    starts = [tile_starts(size, w) for size, w in zip(image.shape[1:], window, strict=True)]
    along_d, along_h, along_w = (
        _shares(s, w, image.device) for s, w in zip(starts, window, strict=True)
    )
    done, count = itertools.count(1), math.prod(map(len, starts))
    sums = None  # of the slices that the present layer of tiles covers
    for d, next_d in itertools.pairwise([*starts[0], image.shape[1]]):
        for h, w in itertools.product(*starts[1:]):
            area = slice(h, h + window[1]), slice(w, w + window[2])
            scores = run(image[None, :, d : d + window[0], *area])[0]
            if sums is None:
                sums = torch.zeros(len(scores), window[0], *image.shape[2:], device=image.device)
            weights = along_d[d][:, None, None] * along_h[h][:, None] * along_w[w]
            sums[:, :, *area].addcmul_(scores, weights)
            progress(next(done) / count)
        assert sums is not None
        finished, sums = (
            sums[:, : next_d - d],
            F.pad(sums[:, next_d - d :], (0,) * 5 + (next_d - d,)),
        )
        yield finished[:, max(own[0].start - d, 0) : own[0].stop - d, *own[1:]]


def _shares(starts: list[int], window: int, device: torch.device) -> dict[int, Tensor]:
    """Each tile's weights along one axis. They sum to 1 at each voxel, so no sum is divided."""
    offsets = torch.arange(window, device=device) - (window - 1) / 2
    bell = torch.exp(-0.5 * (offsets / (_SIGMA * window)) ** 2)
    total = functools.reduce(torch.add, (F.pad(bell, (s, starts[-1] - s)) for s in starts))
    return {start: bell / total[start : start + window] for start in starts}
