"""What a user asks of a run, and whether that is the run that a checkpoint belongs to."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from phnet.errors import PHNetError
from phnet.model.description import Description
from phnet.model.file import Model
from phnet_train.checkpoint import Budget, RunState
from phnet_train.data.dataset import Dataset
from phnet_train.plan import Changes, Plan, changed

DEFAULT_BUDGET = Budget(60, "minutes")
CHECKPOINT = "checkpoint"


@dataclass(frozen=True)
class Request:
    """A fold of None trains on every case."""

    dataset: Dataset
    folder: Path
    fold: int | None = 0
    budget: Budget | None = None
    changes: Changes | None = None  # those of a plan file
    architecture: str | None = None
    preset: str | None = None
    resume: bool = False
    start: Model | None = None  # to fine-tune
    device: str = "auto"
    one_of_all_folds: bool = False  # so its cases must not move, whatever `start` has learnt from
    report: bool = True

    @property
    def model_file(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def best_file(self) -> Path:
        return self.folder / "best.safetensors"

    @property
    def report_file(self) -> Path:
        return self.folder / "report.html"

    @property
    def checkpoint(self) -> Path:
        return self.folder / CHECKPOINT

    @property
    def is_finished(self) -> bool:
        return self.model_file.exists() and not self.checkpoint.exists()

    @property
    def earlier(self) -> Description | None:
        return self.start.description if self.start else None

    @property
    def chosen_preset(self) -> str:
        return self.preset or (self.changes or {}).get("preset", "fast")

    @property
    def minutes(self) -> float | None:
        """The run's length, unless that is counted in steps."""
        budget = self.budget or (None if (self.changes or {}).get("steps") else DEFAULT_BUDGET)
        return budget.amount if budget and budget.unit == "minutes" else None

    def budget_for(self, plan: Plan) -> Budget:
        return self.budget or (Budget(plan.steps, "steps") if plan.steps else DEFAULT_BUDGET)

    def resumed(self, state: RunState) -> RunState:
        """The same command goes on. With `resume`, it may omit options or set a new length."""
        begun = f"The run in {self.folder} was begun with"
        if state.fold != self.fold:
            raise PHNetError(f"{begun} --fold {'all' if state.fold is None else state.fold}.")
        changes = {name: value for name, value in (self.changes or {}).items() if name != "preset"}
        other_network = self.architecture not in (None, state.plan.network.architecture)
        other_preset = state.preset and self.preset not in (None, state.preset)
        if (
            other_network
            or other_preset
            or changed(Plan, asdict(state.plan), changes) != state.plan
        ):
            raise PHNetError(f"{begun} another plan.")
        if self.earlier != state.earlier and (self.start or not self.resume):
            raise PHNetError(f"{begun} {'another' if state.earlier else 'no'} --from.")
        if self.budget_for(state.plan) != state.budget and not self.resume:
            length = f"--{state.budget.unit} {state.budget.amount:g}"
            raise PHNetError(f"{begun} {length}. Repeat that, or add --resume to change it.")
        if not self.dataset.had_digest(state.split(self.dataset.cases("Tr"))[0], state.data_digest):
            raise PHNetError(f"The training data have changed since {self.folder} was begun.")
        return replace(state, budget=self.budget or state.budget)
