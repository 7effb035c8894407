"""The papers' optimisers, and our default: Muon (Jordan et al. 2024), with AdamW for the rest.

Muon's steps are orthogonalised, which learns more from each batch than AdamW does. torch's own
takes no convolution kernels, and is newer than the oldest torch that we support.
"""

from __future__ import annotations

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from phnet.model.file import Model
from phnet_train.plan import Plan

_MOMENTUM = 0.9
_WARM_UP, _DECAY = 0.02, 0.7  # the first and the last share of a trapezoid


class Muon(Optimizer):
    def __init__(
        self, parameters: list[Tensor], lr: float, weight_decay: float, dtype: torch.dtype
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.dtype = dtype

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                momentum = state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                nesterov = weight.grad.lerp(momentum, _MOMENTUM)
                update = orthogonalised(nesterov.flatten(1).to(self.dtype))
                size = 0.2 * max(update.shape) ** 0.5  # that of AdamW's steps, so one rate serves
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.view(weight.shape), alpha=group["lr"] * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1 by five Newton-Schulz steps, keeping the directions."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    x = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.7750 * gram) @ x
    return x


def make_optimizers(model: Model, plan: Plan, dtype: torch.dtype) -> list[Optimizer]:
    parameters, rate = list(model.network.parameters()), plan.learning_rate
    if plan.optimizer == "sgd":
        return [SGD(parameters, rate, 0.99, weight_decay=plan.weight_decay, nesterov=True)]
    if plan.optimizer == "adamw":
        return [AdamW(parameters, rate, weight_decay=plan.weight_decay)]
    hidden = list(_hidden_matrices(model))
    rest = [p for p in parameters if not any(p is matrix for matrix in hidden)]
    return [
        Muon(hidden, rate, plan.weight_decay, dtype),
        AdamW(rest, rate, betas=(0.9, 0.99), weight_decay=0),
    ]


def _hidden_matrices(model: Model) -> Iterator[Tensor]:
    """The weights that map features to features: not the scan's first layer, nor the heads."""
    channels, classes = len(model.description.channels), len(model.description.organs) + 1
    for layer in model.network.modules():
        if isinstance(layer, nn.Conv3d | nn.ConvTranspose3d):
            is_head = layer.bias is not None and layer.out_channels in (1, classes)
            if layer.groups == 1 and layer.in_channels != channels and not is_head:
                yield layer.weight
        elif isinstance(layer, nn.Linear):
            yield layer.weight


def rate_factor(done: float, schedule: str) -> float:
    """The share of the full learning rate to use when `done` of the run has passed."""
    if schedule == "polynomial":
        return (1 - done) ** 0.9
    return min(0.05 + done / _WARM_UP, 1, (1 - done) / _DECAY)
