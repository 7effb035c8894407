"""A training run, from a data set's folder to a model file."""

from __future__ import annotations

import json
import logging
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from phnet.errors import PHNetError
from phnet.files import writing
from phnet.inference.device import choose_device
from phnet.model.description import Accuracy, Description, Stage
from phnet.model.file import Model, save_model
from phnet_train.checkpoint import Budget, RunState, load_checkpoint
from phnet_train.dataset import Case, Dataset, open_dataset, split
from phnet_train.evaluation import mean_by_organ, score_model, with_accuracy
from phnet_train.learner import Learner
from phnet_train.loop import run_loop
from phnet_train.patches import TrainingScan
from phnet_train.plan import amend_plan, propose_plan

logger = logging.getLogger(__name__)

DEFAULT_BUDGET = Budget(60, "minutes")


@dataclass(frozen=True)
class Request:
    """What the user asked for. A fold of None trains on every case."""

    dataset: Path
    folder: Path
    fold: int | None = 0
    budget: Budget | None = None
    plan_file: Path | None = None
    resume: bool = False
    device: str = "auto"

    @property
    def model_file(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"


def train(request: Request) -> bool:
    """Train, or go on training. Returns whether the model is finished."""
    started = time.monotonic()
    if request.model_file.exists() or request.checkpoint.exists():
        if not request.resume:
            raise PHNetError(f"{request.folder} holds a run. Use --resume, or another folder.")
        if request.model_file.exists():
            logger.info("%s is finished already.", request.model_file)
            return True
    device = choose_device(request.device)
    dataset = open_dataset(request.dataset)
    training, validation = split(dataset.cases("Tr"), request.fold)
    dataset.check(validation)
    if request.checkpoint.exists():
        state, tensors = load_checkpoint(request.checkpoint)
        state = _resumed(state, request, dataset.digest(training))
    else:
        state, tensors = _begun(request, dataset, training), {}
    plan = state.plan

    description = Description(
        (dataset.modality,), (Stage(plan.network, plan.recipe),), dataset.organs, dataset.card
    )
    learner = Learner(description, plan, device)
    if tensors:
        learner.restore(tensors)
    scans = [TrainingScan.of(*dataset.read(case), plan.recipe, device) for case in training]
    logger.info("Training on %d cases on the %s, from step %d.", len(scans), device, state.step)

    def validate() -> tuple[Accuracy, ...]:
        scores = score_model(learner.model, dataset, validation, request.device)
        if accuracy := mean_by_organ(scores):
            mean = sum(organ.dice for organ in accuracy) / len(accuracy)
            each = ", ".join(f"{organ.organ} {organ.dice:.1f}" for organ in accuracy)
            logger.info("Validation Dice %.1f: %s", mean, each)
        return accuracy

    state = run_loop(learner, scans, state, request.checkpoint, validate)
    if state.done < 1:
        logger.info("Stopped at step %d. The same command with --resume goes on.", state.step)
        return False
    history = f"{state.step} steps of {plan.batch} patches, from {len(training)} scans"
    description = replace(description, card=replace(dataset.card, training=history))
    model = Model(description, learner.model.networks)
    if validation:
        model = with_accuracy(model, validate(), f"{len(validation)} validation scans")
    save_model(model, request.model_file)
    request.checkpoint.unlink()
    logger.info(
        "Wrote %s after %.1f minutes.", request.model_file, (time.monotonic() - started) / 60
    )
    return True


def _begun(request: Request, dataset: Dataset, training: list[Case]) -> RunState:
    plan = propose_plan(map(dataset.read, training), dataset.modality)
    if request.plan_file:
        plan = amend_plan(plan, request.plan_file)
    saved = request.folder / "plan.json"
    if not (request.plan_file and saved.exists() and saved.samefile(request.plan_file)):
        with writing(saved) as draft:
            draft.write_text(json.dumps(asdict(plan), indent=2) + "\n")
    logger.info("Plan: %s", json.dumps(asdict(plan)))
    return RunState(plan, request.budget or DEFAULT_BUDGET, request.fold, dataset.digest(training))


def _resumed(state: RunState, request: Request, data_digest: str) -> RunState:
    if state.fold != request.fold:
        fold = "all" if state.fold is None else state.fold
        raise PHNetError(f"The run in {request.folder} was begun with --fold {fold}.")
    if state.data_digest != data_digest:
        raise PHNetError(f"The training data have changed since {request.folder} was begun.")
    if request.plan_file and amend_plan(state.plan, request.plan_file) != state.plan:
        raise PHNetError(f"The run in {request.folder} was begun with another plan.")
    return replace(state, budget=request.budget or state.budget)
