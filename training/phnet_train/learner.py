"""A model, its optimisers, and one step of learning."""

from __future__ import annotations

import logging
import sys
from collections import defaultdict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from phnet.errors import PHNetError
from phnet.inference.device import fastest_dtype
from phnet.model.description import Description
from phnet.model.file import Model, storable
from phnet.networks.network import ClassHead, Network, Supervised
from phnet.organs import name_key
from phnet_train import team
from phnet_train.batch import Batch
from phnet_train.loss import total_loss
from phnet_train.optimizer import make_optimizers, rate_factor
from phnet_train.plan import Plan

logger = logging.getLogger(__name__)


class Learner:
    def __init__(self, description: Description, plan: Plan, device: torch.device) -> None:
        torch.manual_seed(plan.seed)
        self.plan, self.device = plan, device
        self._patches = sys.maxsize  # of a batch, that fit
        self.model = Model.untrained(description)
        self.network = self.model.network.to(device).channels_last()
        self.dtype = _training_dtype(device, plan)
        self.optimizers = make_optimizers(self.model, plan, self.dtype)
        self._outputs: Callable[[Tensor], Supervised] = team.synchronised(_Outputs(self.network))
        if plan.compile:
            self._outputs = torch.compile(self._outputs)

    def learn(self, batch: Batch, step: int, done: float) -> float:
        """Take one step, `done` of the way through the run, and return its loss."""
        loss = self._within_memory(batch, step, done)
        largest = 12 if self.plan.optimizer == "sgd" else 1  # for SGD it bounds the step: nnU-Net's
        if not nn.utils.clip_grad_norm_(self.network.parameters(), largest).isfinite():
            raise PHNetError(f"Training diverged at step {step}. Plan a lower learning_rate.")
        rate = self.plan.learning_rate * rate_factor(done, self.plan.schedule)
        for optimizer in self.optimizers:
            optimizer.param_groups[0]["lr"] = rate
            optimizer.step()
            optimizer.zero_grad()
        return loss.item()

    def find_gradients(self, batch: Batch, step: int, done: float) -> Tensor:
        torch.manual_seed(hash((self.plan.seed, step, team.rank())))  # dropout resumes exactly
        self._set_norms(step, frozen=done >= 1 - self.plan.frozen_norms)
        with torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16):
            outputs = self._outputs(batch.images)
        loss = self.loss(outputs, batch)
        loss.backward()
        return loss

    def loss(self, outputs: Supervised, batch: Batch) -> Tensor:
        return total_loss(outputs, batch.classes, batch.counts_as)

    def _within_memory(self, batch: Batch, step: int, done: float) -> Tensor:
        """A GPU that others use too may fill. The run then goes on with half of each batch."""
        while True:
            batch = batch.first(self._patches)
            try:
                return self.find_gradients(batch, step, done)
            except torch.cuda.OutOfMemoryError as error:
                if len(batch.images) == 1 or team.size() > 1:  # a team's others have gone ahead
                    raise PHNetError(
                        "The GPU is full. Free it, plan a smaller batch or patch, or use "
                        "--device cpu."
                    ) from error
            self.network.zero_grad()
            self._patches = len(batch.images) // 2
            logger.warning("The GPU is full, so a step now takes %d patches.", self._patches)

    def start_from(self, model: Model) -> None:
        """Take a model's weights. Organs are matched by name, and new ones start untrained."""
        known = ["", *map(name_key, model.description.labels)]
        names = ["", *map(name_key, self.model.description.labels)]
        for fate, one, other in (("New", self.model, known), ("Dropped", model, names)):
            if organs := [name for name in one.description.labels if name_key(name) not in other]:
                logger.info("%s organs: %s.", fate, ", ".join(organs))
        ours = [n for n, name in enumerate(names) if name in known]
        theirs = [known.index(names[n]) for n in ours]
        weights, fresh = model.network.state_dict(), self.network.state_dict()
        for layer, module in self.network.named_modules():
            if isinstance(module, ClassHead):
                for key in (f"{layer}.weight", f"{layer}.bias"):
                    fresh[key][ours] = weights[key][theirs].to(fresh[key].device)
                    weights[key] = fresh[key]
        self.network.load_state_dict(weights)

    def state(self) -> dict[str, Tensor]:
        """Every tensor that the next step depends on."""
        tensors = {f"network/{name}": t for name, t in self.network.state_dict().items()}
        for n, optimizer in enumerate(self.optimizers):
            for weight, values in optimizer.state_dict()["state"].items():
                tensors |= {f"{n}/{weight}/{name}": t for name, t in values.items()}
        return {name: storable(tensor) for name, tensor in tensors.items()}

    def restore(self, tensors: dict[str, Tensor]) -> None:
        names = self.network.state_dict()
        self.network.load_state_dict({name: tensors[f"network/{name}"] for name in names})
        for n, optimizer in enumerate(self.optimizers):
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, tensor in tensors.items():
                if key.startswith(f"{n}/"):
                    _, weight, name = key.split("/")
                    state[int(weight)][name] = tensor
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})

    def _set_norms(self, step: int, frozen: bool) -> None:
        """A small batch's statistics are not the stored ones, so the run ends with the stored."""
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm3d):
                module.train(not frozen)
                # A compiled network would be compiled anew for each value.
                module.momentum = 0.02 if self.plan.compile else max(5 / (step + 5), 0.02)


class _Outputs(nn.Module):
    """DistributedDataParallel and torch.compile wrap a `forward`, and training needs more."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> Supervised:
        return self.network.supervised(images)


def _training_dtype(device: torch.device, plan: Plan) -> torch.dtype:
    """bf16 where it is fast. It has fp32's range, so unlike fp16 it needs no loss scaling."""
    if not plan.mixed_precision:
        return torch.float32
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float32
    # On a CPU, torch 2.13's bf16 convolution gets its gradient wrong on a grid of two slices.
    # MONAI's transformers go deeper than their settings say, so they may reach one too.
    slices = plan.patch[0] // plan.network.deepest_stride[0]
    at_risk = slices <= 2 or plan.network.architecture == "monai"
    return torch.float32 if at_risk else fastest_dtype(device)
