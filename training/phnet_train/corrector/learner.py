"""The trainer's learner, with a loss to which every click matters alike."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional as F

from phnet.correction.view import ADDED, REMOVED
from phnet.networks.network import Supervised
from phnet_train.batch import IGNORED, Batch
from phnet_train.learner import Learner

_CROSS_ENTROPY_WEIGHT = 6  # enough for the scores to be probabilities, which views can be merged by
_SMOOTHING_VOXELS = 10


class ClickLearner(Learner):
    def loss(self, outputs: Supervised, batch: Batch) -> Tensor:
        return click_loss(outputs.scores[0], batch.classes)


def click_loss(scores: Tensor, classes: Tensor) -> Tensor:
    """Cross-entropy, plus one minus the mean of each view's own Dice of what is to change.

    A batch's joint Dice would hardly notice a small error that is answered with a large change.
    """
    log_p, classes = scores.flatten(2).float().contiguous().log_softmax(dim=1), classes.flatten(1)
    changes = (log_p[:, ADDED].exp() + log_p[:, REMOVED].exp()) * (classes != IGNORED)
    meant = (classes == ADDED) | (classes == REMOVED)
    wrong = (changes - meant.float()).square().sum(dim=1)
    sizes = changes.square().sum(dim=1) + meant.sum(dim=1) + _SMOOTHING_VOXELS
    cross_entropy = F.nll_loss(log_p, classes, ignore_index=IGNORED)
    return (wrong / sizes).mean() + _CROSS_ENTROPY_WEIGHT * cross_entropy
