"""Where a run stands, and the file from which it goes on. Nothing in it is pickled."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from phnet.errors import PHNetError
from phnet.files import writing
from phnet.model.description import Description
from phnet.schema import parse
from phnet_train.plan import Plan

_METADATA_KEY = "phnet_checkpoint"


@dataclass(frozen=True)
class Budget:
    """The length of a run. Only one that is counted in steps can be repeated exactly."""

    amount: float
    unit: Literal["minutes", "steps"]


@dataclass(frozen=True)
class RunState:
    plan: Plan
    budget: Budget
    fold: int | None
    data_digest: str  # of the organs and the training cases' files
    earlier: Description | None = None  # of the model that is being fine-tuned
    step: int = 0
    seconds: float = 0
    format_version: Literal[1] = 1

    @property
    def done(self) -> float:
        """The share of the budget that is spent."""
        spent = self.step if self.budget.unit == "steps" else self.seconds / 60
        return spent / self.budget.amount


def save_checkpoint(path: Path, state: RunState, tensors: dict[str, Tensor]) -> None:
    metadata = {_METADATA_KEY: json.dumps(asdict(state))}
    with writing(path) as draft:
        draft.write_bytes(safetensors.torch.save(tensors, metadata))


def load_checkpoint(path: Path) -> tuple[RunState, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            state = parse(RunState, json.loads((file.metadata() or {})[_METADATA_KEY]), "run")
        return state, safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise PHNetError(f"{path} is damaged, or is no checkpoint: {error}.") from error
