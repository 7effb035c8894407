"""The training loss."""

from __future__ import annotations

import torch
from einops import rearrange
from torch import Tensor
from torch.nn import functional as F

from phnet.networks.network import Supervised
from phnet_train import team
from phnet_train.batch import IGNORED


def total_loss(outputs: Supervised, classes: Tensor, counts_as: Tensor | None = None) -> Tensor:
    """Each coarser level counts half as much as the one above. The edge head counts as one more."""
    weights = [0.5**level for level in range(len(outputs.scores))]
    losses = [dice_and_cross_entropy(s, _shrunk(classes, s), counts_as) for s in outputs.scores]
    loss = torch.stack([w * one for w, one in zip(weights, losses, strict=True)]).sum()
    loss = loss / sum(weights)
    if outputs.edges is None:
        return loss
    edge_scores = F.pad(outputs.edges, (0,) * 6 + (1, 0))  # "no edge" is a class that scores 0
    return loss + 0.5 * dice_and_cross_entropy(edge_scores, _known_edges(classes, counts_as))


def dice_and_cross_entropy(
    scores: Tensor, classes: Tensor, counts_as: Tensor | None = None
) -> Tensor:
    """Cross-entropy, plus one minus the organs' mean soft Dice over the whole team's batch.

    An organ that was not contoured in a patch counts as a part of what is around it: the marginal
    loss of Shi et al. 2021. Each voxel's own class is gathered, so no one-hot labels are made.
    """
    log_p = rearrange(scores, "b c d h w -> b c (d h w)").float().contiguous().log_softmax(dim=1)
    classes = classes.flatten(1)
    known = (classes != IGNORED).float()
    classes = classes * (classes != IGNORED)
    p, contoured = log_p.exp(), log_p.new_ones(log_p.shape[:2])
    if counts_as is None:
        log_p_true = log_p.gather(1, classes[:, None])[:, 0]
    else:
        p, contoured = counts_as @ p, counts_as.diagonal(dim1=1, dim2=2)
        log_p_true = p.gather(1, classes[:, None])[:, 0].clamp(min=1e-30).log()

    overlap = torch.zeros_like(contoured).scatter_add(1, classes, log_p_true.exp())
    sizes = (p @ known[..., None])[..., 0].scatter_add(1, classes, known)
    sums = torch.stack([overlap, sizes, contoured]).sum(dim=1)
    overlap, sizes, patches = team.summed(sums)[:, 1:]
    dice = (2 * overlap / sizes.clamp(min=1e-6)).sum() / (patches > 0).sum().clamp(min=1)
    log_likelihood, voxels = team.summed(torch.stack([(log_p_true * known).sum(), known.sum()]))
    return 1 - dice - log_likelihood / voxels.clamp(min=1)


def boundaries(classes: Tensor) -> Tensor:
    """The voxels of (batch, depth, height, width) that share a face with another class."""
    edges = torch.zeros_like(classes, dtype=torch.bool)
    for axis in (1, 2, 3):
        differs = classes.diff(dim=axis) != 0
        for start in (0, 1):
            edges.narrow(axis, start, differs.shape[axis]).logical_or_(differs)
    return edges


def _known_edges(classes: Tensor, counts_as: Tensor | None) -> Tensor:
    """Where an organ was not contoured, the background may hold edges that nobody drew."""
    edges, unknown = boundaries(classes), classes == IGNORED
    unknown |= boundaries(unknown.to(torch.int8))
    if counts_as is not None:
        away = (classes == 0) & ~edges & ~boundaries(edges.to(torch.int8))
        unknown |= (counts_as[:, 0].sum(dim=1) > 1)[:, None, None, None] & away
    return edges.long().masked_fill(unknown, IGNORED)


def _shrunk(classes: Tensor, scores: Tensor) -> Tensor:
    """A strided convolution's voxel is centred on the first of those that it stands for."""
    steps = (
        fine // coarse for fine, coarse in zip(classes.shape[1:], scores.shape[2:], strict=True)
    )
    return classes[:, *(slice(None, None, step) for step in steps)]
