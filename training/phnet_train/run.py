"""A training run, from a data set to a model file."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import torch

from phnet.errors import PHNetError
from phnet.files import writing
from phnet.inference.device import choose_device
from phnet.model.description import Card, Description
from phnet.model.file import Model, save_model
from phnet.organs import Organ
from phnet_train.checkpoint import Budget, RunState, load_checkpoint
from phnet_train.dataset import Case, Dataset, naming, split
from phnet_train.evaluation import score_model, with_accuracy
from phnet_train.learner import Learner
from phnet_train.loop import run_loop
from phnet_train.patches import TrainingScan
from phnet_train.plan import Changes, Plan, as_json, changed
from phnet_train.planning import fine_tuning_plan, make_plan, survey

logger = logging.getLogger(__name__)

DEFAULT_BUDGET = Budget(60, "minutes")


@dataclass(frozen=True)
class Request:
    """What the user asked for. A fold of None trains on every case."""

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

    @property
    def model_file(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint"

    def proposed_plan(self) -> Plan:
        """The preset, fitted to the fold's training cases, with the user's changes."""
        training, _ = split(self.dataset.cases("Tr"), self.fold)
        data = survey(map(self.dataset.read, training), self.dataset.modality)
        if self.start:
            return fine_tuning_plan(
                self.start.description, self.dataset.modality, data, self.changes or {}
            )
        return make_plan(data, self.changes or {}, self.architecture, self.preset)

    def budget_for(self, plan: Plan) -> Budget:
        return self.budget or (Budget(plan.steps, "steps") if plan.steps else DEFAULT_BUDGET)


def train(request: Request, plan: Plan | None = None, validate: bool = True) -> bool:
    """Train, or go on training, by `plan` or the proposed one. Returns whether that is finished."""
    if request.model_file.exists() or request.checkpoint.exists():
        if not request.resume:
            raise PHNetError(f"{request.folder} holds a run. Use --resume, or another folder.")
        if request.model_file.exists():
            logger.info("%s is finished already.", request.model_file)
            return True
    device, dataset = choose_device(request.device), request.dataset
    training, validation = split(dataset.cases("Tr"), request.fold)
    if request.checkpoint.exists():
        state, tensors = load_checkpoint(request.checkpoint)
        state = _resumed(state, request, dataset.digest(training))
    else:
        state, tensors = _begun(request, plan or request.proposed_plan(), training), {}
    plan = state.plan

    scans = [_prepared(dataset, case, plan, device) for case in training]
    organs = tuple(_with_least_size(organ, scans) for organ in dataset.organs)
    earlier = state.earlier.seen if state.earlier else ()
    seen = tuple(sorted({*earlier, *(scan.fingerprint for scan in scans)}))
    validation = _unseen(dataset, validation if validate else [], plan, seen)
    description = Description((dataset.modality,), (plan.stage,), organs, dataset.card, seen)
    learner = Learner(description, plan, device)
    if tensors:
        learner.restore(tensors)
    elif request.start:
        learner.start_from(request.start)
    logger.info("Training on %d cases on the %s, from step %d.", len(scans), device, state.step)
    state = run_loop(
        learner,
        scans,
        state,
        request.checkpoint,
        lambda: _validated(learner.model, request, validation),
    )
    if state.done < 1:
        logger.info("Stopped at step %d. The same command with --resume goes on.", state.step)
        return False

    history = f"{state.step} steps of {plan.batch} patches, from {len(training)} scans"
    card = replace(dataset.card, training=history)
    description = replace(
        description, card=_inheriting(card, state.earlier.card if state.earlier else None)
    )
    model = _validated(Model(description, learner.model.networks), request, validation)
    save_model(model, request.model_file)
    request.checkpoint.unlink()
    logger.info("Wrote %s after %.1f minutes of training.", request.model_file, state.seconds / 60)
    return True


def _prepared(dataset: Dataset, case: Case, plan: Plan, device: torch.device) -> TrainingScan:
    scan, mask = dataset.read(case)
    with naming(case):
        return TrainingScan.of(scan, mask, plan.recipe, device)


def _unseen(dataset: Dataset, cases: list[Case], plan: Plan, seen: tuple[str, ...]) -> list[Case]:
    """The cases that can validate. Preparing them now shows any fault before there is training."""
    unseen = []
    for case in cases:
        if _prepared(dataset, case, plan, torch.device("cpu")).fingerprint in seen:
            logger.warning(
                "%s does not validate: the same scan is among those trained on.", case.name
            )
        else:
            unseen.append(case)
    return unseen


def _with_least_size(organ: Organ, scans: list[TrainingScan]) -> Organ:
    """A tenth of the smallest in training, which leaves room for a child's or a shrunken organ."""
    smallest = min((s.organ_ml[organ.name] for s in scans if organ.name in s.organ_ml), default=0)
    return replace(organ, least_ml=round(smallest / 10, 2)) if organ.clean_up != "none" else organ


def _inheriting(card: Card, earlier: Card | None) -> Card:
    """A fine-tuned model still owes its credit, and keeps its terms, to the data before."""
    if earlier is None:
        return card
    credit, terms = (
        new if old in new else f"{new} {old}".strip()
        for old, new in ((earlier.credit, card.credit), (earlier.terms, card.terms))
    )
    return replace(
        card, credit=credit, terms=terms, training=f"{earlier.training}; then {card.training}"
    )


def _validated(model: Model, request: Request, cases: list[Case]) -> Model:
    """The model with its accuracy on these cases, which are segmented as a user's would be."""
    scores = score_model([model], request.dataset, cases, request.device)
    if not scores:
        return model
    model = with_accuracy(model, scores, f"{len(cases)} validation scans")
    organs = model.description.card.accuracy
    each = ", ".join(f"{organ.organ} {organ.dice:.1f}" for organ in organs)
    logger.info("Validation Dice %.1f: %s", fmean(organ.dice for organ in organs), each)
    return model


def _begun(request: Request, plan: Plan, training: list[Case]) -> RunState:
    saved = request.folder / "plan.used.json"
    with writing(saved) as draft:
        draft.write_text(json.dumps(asdict(plan), indent=2) + "\n")
    logger.info("Plan: %s", as_json(plan))
    earlier = request.start.description if request.start else None
    digest = request.dataset.digest(training)
    return RunState(plan, request.budget_for(plan), request.fold, digest, earlier)


def _resumed(state: RunState, request: Request, data_digest: str) -> RunState:
    if state.fold != request.fold:
        fold = "all" if state.fold is None else state.fold
        raise PHNetError(f"The run in {request.folder} was begun with --fold {fold}.")
    if state.data_digest != data_digest:
        raise PHNetError(f"The training data have changed since {request.folder} was begun.")
    changes = {name: value for name, value in (request.changes or {}).items() if name != "preset"}
    other_network = request.architecture not in (None, state.plan.network.architecture)
    if other_network or changed(Plan, asdict(state.plan), changes) != state.plan:
        raise PHNetError(f"The run in {request.folder} was begun with another plan.")
    return replace(state, budget=request.budget or state.budget)
