"""Where a run stands, and the file from which it goes on. Nothing in it is pickled."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Final, Literal

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from phnet.errors import PHNetError
from phnet.files import writing
from phnet.model.description import Accuracy, Description
from phnet.schema import parse
from phnet_train.data.case import Case
from phnet_train.data.split import FOLDS, Split
from phnet_train.metrics import mean_dice
from phnet_train.plan import Plan

_METADATA_KEY = "phnet_checkpoint"
_FORMAT_VERSION: Final = 3  # the earlier ones had fewer settings, whose defaults say what they did


@dataclass(frozen=True)
class Budget:
    """The length of a run. Only one that is counted in steps can be repeated exactly."""

    amount: float
    unit: Literal["minutes", "steps"]


@dataclass(frozen=True)
class MeanLoss:
    """Of the `steps` steps up to `step`."""

    step: int
    loss: float
    steps: int = 1


@dataclass(frozen=True)
class Validation:
    step: int
    cases: int
    accuracy: tuple[Accuracy, ...]

    @property
    def dice(self) -> float:
        return mean_dice(self.accuracy)


@dataclass(frozen=True)
class RunState:
    plan: Plan
    budget: Budget
    fold: int | None
    data_digest: str  # of the organs and the training cases' files
    earlier: Description | None = None  # of the model that is being fine-tuned
    preset: str | None = None
    validating: tuple[str, ...] | None = None  # by name; None is every fifth, as in format 1
    unused: tuple[str, ...] = ()  # the cases that a user's own split has on neither side
    step: int = 0
    seconds: float = 0  # spent on steps
    waited: float = 0  # of those, for data
    overhead: float = 0  # seconds spent on preparing and validating, or set aside for it
    losses: tuple[MeanLoss, ...] = ()
    validations: tuple[Validation, ...] = ()
    format_version: Literal[1, 2, 3] = _FORMAT_VERSION

    @property
    def done(self) -> float:
        """The share of the budget that is spent. Overhead may take up to half of the minutes."""
        if self.budget.unit == "steps":
            return self.step / self.budget.amount
        whole = 60 * self.budget.amount
        return self.seconds / max(whole - self.overhead, whole / 2)

    def split(self, cases: list[Case]) -> Split:
        """As it was when the run began, whatever has been said of the patients since."""
        names = self.validating
        if names is None:
            names = () if self.fold is None else tuple(c.name for c in cases[self.fold :: FOLDS])
        validating, left_out = set(names), {*names, *self.unused}
        training = [case for case in cases if case.name not in left_out]
        return training, [case for case in cases if case.name in validating]

    def stepped(self, loss: float, seconds: float, waited: float) -> RunState:
        """One step later. A point of the loss curve spans a fiftieth of the steps before it."""
        step, losses = self.step + 1, (*self.losses, MeanLoss(self.step + 1, loss))
        if self.losses and (last := self.losses[-1]).steps < step // 50:
            mean = (last.loss * last.steps + loss) / (last.steps + 1)
            losses = (*self.losses[:-1], MeanLoss(step, mean, last.steps + 1))
        seconds, waited = self.seconds + seconds, self.waited + waited
        return replace(self, step=step, seconds=seconds, waited=waited, losses=losses)


def save_checkpoint(path: Path, state: RunState, tensors: dict[str, Tensor]) -> None:
    metadata = {_METADATA_KEY: json.dumps(asdict(replace(state, format_version=_FORMAT_VERSION)))}
    with writing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: Path) -> tuple[RunState, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            state = parse(RunState, json.loads((file.metadata() or {})[_METADATA_KEY]), "run")
        return state, safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise PHNetError(f"{path} is damaged, or is no checkpoint: {error}.") from error
