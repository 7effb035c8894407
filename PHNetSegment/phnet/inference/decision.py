"""A network's verdict on each voxel, in memory that does not grow with the number of classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


@dataclass(frozen=True)
class Decision:
    """The best class of each voxel, and its score's lead over the second best.

    `likeliest` is the best class but for the background.
    """

    classes: NDArray[np.uint8]
    lead: NDArray[np.float32]
    likeliest: NDArray[np.uint8]


def decide(runs: Iterable[Tensor], shape: tuple[int, ...]) -> Decision:
    """Reduce (class, depth, height, width) scores that come in runs of slices."""
    classes, likeliest = np.empty((2, *shape), np.uint8)
    lead, at = np.empty(shape, np.float32), 0
    for scores in runs:
        verdicts = _best_two(scores.contiguous())
        if not verdicts[1].sum().isfinite():
            raise FloatingPointError("the network's scores are not finite")
        part, at = slice(at, at + scores.shape[1]), at + scores.shape[1]
        classes[part], lead[part], likeliest[part] = (each.cpu().numpy() for each in verdicts)
    return Decision(classes, lead, likeliest)


def _best_two(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    background, best, second = scores[0], scores[1], torch.full_like(scores[0], -torch.inf)
    likeliest = torch.ones_like(best, dtype=torch.uint8)
    for index, score in enumerate(scores[2:], 2):
        likeliest = torch.maximum(likeliest, (score > best).to(torch.uint8) * index)
        second = torch.maximum(second, torch.minimum(best, score))
        best = torch.maximum(best, score)
    second = torch.maximum(second, torch.minimum(best, background))
    lead = torch.maximum(best, background).float() - second.float()
    return likeliest * (best > background), lead, likeliest
