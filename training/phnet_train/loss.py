"""The training loss."""

from __future__ import annotations

import torch
from einops import rearrange
from torch import Tensor


def dice_and_cross_entropy(scores: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy, plus one minus the organs' mean soft Dice over the whole batch.

    Each voxel's own class is gathered, so no one-hot copy of the labels is made.
    """
    log_p = rearrange(scores, "b c d h w -> c (b d h w)").float().contiguous().log_softmax(dim=0)
    classes = classes.flatten()
    log_p_true = log_p.gather(0, classes[None])[0]
    overlap = log_p.new_zeros(len(log_p)).scatter_add(0, classes, log_p_true.exp())
    sizes = log_p.exp().sum(dim=1) + torch.bincount(classes, minlength=len(log_p))
    dice = 2 * overlap / sizes.clamp(min=1e-6)
    return 1 - dice[1:].mean() - log_p_true.mean()
