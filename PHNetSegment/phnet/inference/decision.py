"""A network's verdict on each voxel, in memory that does not grow with the number of classes."""

from __future__ import annotations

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


def decide(scores: Tensor) -> tuple[Tensor, Tensor]:
    """The classes and leads of (class, ...) scores. Several times as fast as `topk` on a CPU."""
    scores = scores.contiguous()
    best, second = scores[0], torch.full_like(scores[0], -torch.inf)
    classes = torch.zeros_like(best, dtype=torch.uint8)
    for index, score in enumerate(scores[1:], 1):
        classes = torch.maximum(classes, (score > best).to(torch.uint8) * index)
        second = torch.maximum(second, torch.minimum(best, score))
        best = torch.maximum(best, score)
    return classes, best.float() - second.float()
