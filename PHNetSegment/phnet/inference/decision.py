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
    """The best class of each voxel, and its score's lead over the second best."""

    classes: NDArray[np.uint8]
    lead: NDArray[np.float32]


def decide(runs: Iterable[Tensor], shape: tuple[int, ...]) -> Decision:
    """Reduce (class, depth, height, width) scores that come in runs of slices."""
    decision, at = Decision(np.empty(shape, np.uint8), np.empty(shape, np.float32)), 0
    for scores in runs:
        classes, lead = _best_two(scores.contiguous())
        if not lead.sum().isfinite():
            raise FloatingPointError("the network's scores are not finite")
        part, at = slice(at, at + len(lead)), at + len(lead)
        decision.classes[part], decision.lead[part] = classes.cpu().numpy(), lead.cpu().numpy()
    return decision


def _best_two(scores: Tensor) -> tuple[Tensor, Tensor]:
    best, second = scores[0], torch.full_like(scores[0], -torch.inf)
    classes = torch.zeros_like(best, dtype=torch.uint8)
    for index, score in enumerate(scores[1:], 1):
        classes = torch.maximum(classes, (score > best).to(torch.uint8) * index)
        second = torch.maximum(second, torch.minimum(best, score))
        best = torch.maximum(best, score)
    return classes, best.float() - second.float()
