"""Fine-tuning a model on saved cases."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path

from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.worker.messages import Message
from PHNetSegmentLib import preferences, segmenting
from PHNetSegmentLib.jobs import Job, Runner


@dataclass(frozen=True)
class Tuned:
    """A new model, and each organ's Dice in percent before and after on the cases held back."""

    model: Path
    held_back: int
    organs: list[tuple[str, float | None, float]]


class FineTuning:
    """Runs in a process of its own, which ends with its job. So clicks go on meanwhile."""

    def __init__(self) -> None:
        self.runner = Runner("phnet_train.worker")
        self.job: Job | None = None  # the last one
        self.result: Tuned | None = None

    def start(self, cases: Path, model: Path, minutes: float) -> Job:
        if self.runner.jobs:
            raise PHNetError("Fine-tuning is running already.")
        if not cases.is_dir():
            raise PHNetError(f"There is no folder {cases}. Save some training cases first.")
        family = segmenting.name_of(model).partition(" tuned ")[0]
        name = f"{family} tuned {time.strftime('%Y-%m-%d %H.%M.%S')}.safetensors"
        check_target(target := preferences.models_folder() / name)

        def finish(job: Job, reply: Message) -> str:
            rows = [(organ, old, new) for organ, old, new in reply.fields["organs"]]
            self.result = Tuned(target, reply.fields["held_back"], rows)
            return f"The new model is listed as {target.stem}."

        fields = {"cases": str(cases.absolute()), "model": str(model), "target": str(target)}
        self.result = None
        self.job = self.runner.submit(Job("fine-tune", finish), fields | {"minutes": minutes})
        return self.job

    def poll(self) -> bool:
        try:
            return self.runner.poll()
        finally:
            if not self.runner.jobs:
                self.runner.stop()
