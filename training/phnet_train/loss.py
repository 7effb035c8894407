"""The training loss."""

from __future__ import annotations

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from phnet.networks.network import Supervised


def total_loss(outputs: Supervised, classes: Tensor) -> Tensor:
    """Each coarser level counts half as much as the one above. The edge head counts as one more."""
    weights = [0.5**level for level in range(len(outputs.scores))]
    losses = [dice_and_cross_entropy(s, _shrunk(classes, s)) for s in outputs.scores]
    loss = torch.stack([w * one for w, one in zip(weights, losses, strict=True)]).sum() / sum(
        weights
    )
    if outputs.edges is None:
        return loss
    edge_scores = F.pad(outputs.edges, (0,) * 6 + (1, 0))  # "no edge" is a class that scores 0
    return loss + 0.5 * dice_and_cross_entropy(edge_scores, boundaries(classes).long())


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


def boundaries(classes: Tensor) -> Tensor:
    """The voxels of (batch, depth, height, width) that share a face with another class."""
    edges = torch.zeros_like(classes, dtype=torch.bool)
    for axis in (1, 2, 3):
        differs = classes.diff(dim=axis) != 0
        for start in (0, 1):
            edges.narrow(axis, start, differs.shape[axis]).logical_or_(differs)
    return edges


def _shrunk(classes: Tensor, scores: Tensor) -> Tensor:
    """A strided convolution's voxel is centred on the first of those that it stands for."""
    steps = (
        fine // coarse for fine, coarse in zip(classes.shape[1:], scores.shape[2:], strict=True)
    )
    return classes[:, *(slice(None, None, step) for step in steps)]
