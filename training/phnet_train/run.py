"""A training run, from a data set to a model file."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.inference.device import choose_device
from phnet.model.catalogue import read_description
from phnet.model.description import Card
from phnet.model.file import Model, save_model
from phnet_train import board, team
from phnet_train.checkpoint import RunState, load_checkpoint
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case
from phnet_train.data.checked import Checked
from phnet_train.data.prepared import placed
from phnet_train.evaluation import Score, accuracy_of
from phnet_train.learner import Learner
from phnet_train.loop import run_loop
from phnet_train.machine import Machine
from phnet_train.metrics import mean_dice
from phnet_train.patches import Patches
from phnet_train.plan import Plan
from phnet_train.request import Request
from phnet_train.run_report import write_run_report
from phnet_train.setting_up import FIRST_MODEL, Setup, set_up
from phnet_train.validation import Judge, measured, recorded
from phnet_train.workplace import working_in

logger = logging.getLogger(__name__)

_RESIDENT_SHARE = 0.3  # of a GPU's memory, for scans


@dataclass(frozen=True)
class Finished:
    """The validation cases and their scores; both None for a run that was finished before."""

    cases: list[Case] | None = None
    scores: list[Score] | None = None


def train(request: Request) -> Finished | None:
    """Train, or go on training. None if the run was stopped."""
    with working_in(request.folder) as cache:
        return train_with(request, cache)


def train_with(
    request: Request,
    cache: Cache,
    data: Checked | None = None,
    plan: Plan | None = None,
    validate: bool = True,
    progress: Callable[[float], object] = lambda done: None,
) -> Finished | None:
    """As `train`, for one of several runs that share their data; by `plan` or the proposed one."""
    if request.is_finished:
        if not request.resume:
            raise PHNetError(
                f"{request.folder} holds a run that is finished. Choose another folder."
            )
        logger.info("%s is finished already.", request.model_file)
        return Finished()
    started, device = time.monotonic(), team.own(choose_device(request.device))
    before, tensors = None, dict[str, Tensor]()
    if request.checkpoint.exists():
        before, tensors = load_checkpoint(request.checkpoint)
    else:
        check_target(request.report_file)
    if team.is_first():
        setup = set_up(request, cache, device, before and request.resumed(before), plan, data)
        team.gathered([setup.state])
    else:  # by the first one's plan, and from what it has put in the cache
        setup = set_up(request, cache, device, team.gathered([])[0], plan, data)
    state = setup.state
    learner = Learner(setup.description, state.plan, device)
    if tensors:
        learner.restore(tensors)
    elif request.start:
        learner.start_from(request.start)
    del tensors
    patches = _patches(setup, device)
    if before is None and validate:  # a study's variants all train for the same time
        state = replace(state, overhead=team.largest(time.monotonic() - started)[0])
    judge = Judge(request, setup.data.dataset, setup.validation if validate else [])
    where = f"the {device.type}" + f" in {team.size()} processes" * (team.size() > 1)
    logger.info("Training on %d cases on %s, from step %d.", len(setup.scans), where, state.step)

    def model_at(state: RunState) -> Model:
        card = _card(setup, state)
        return Model(replace(setup.description, card=card), learner.model.networks)

    with board.logging_to(request.folder / "tensorboard", state) as log:
        state = run_loop(
            learner,
            patches.draw,
            state,
            request.checkpoint,
            lambda state: judge.on_the_way(model_at(state), state),
            lambda state: (log(state), progress(min(state.done, 1))),
        )
        if state.done < 1:
            logger.info("Stopped at step %d. The same command goes on.", state.step)
            return None
        if scores := judge.scores(model_at(state), judge.cases):
            log(state := recorded(state, scores, len(judge.cases)))
    if team.is_first():
        model = measured(model_at(state), scores, len(judge.cases))
        save_model(model, request.model_file)
        if request.report:
            write_run_report(model, state, scores, judge, setup.data.summary())
        _tidy(request, state, scores, judge)
    team.wait()
    return Finished(judge.cases, scores)


def _patches(setup: Setup, device: torch.device) -> Patches:
    """On a CPU, the system's file cache keeps in memory as many mapped scans as fit."""
    room = 0 if device.type == "cpu" else _RESIDENT_SHARE * Machine.of(device).memory_gb * 1e9
    classes = len(setup.description.organs) + 1
    scans = placed(setup.scans, device, room)
    return Patches(scans, classes, setup.state.plan, device, setup.nestings)


def _card(setup: Setup, state: RunState) -> Card:
    """A fine-tuned model still owes its credit, and keeps its terms, to the data before."""
    batch, card = state.plan.batch * team.size(), setup.description.card
    training = f"{state.step} steps of {batch} patches, from {len(setup.scans)} scans"
    if state.earlier is None:
        return replace(card, training=training)
    earlier = state.earlier.card
    credit, terms = (
        new if old in new else old if new in old else f"{new} {old}"
        for old, new in ((earlier.credit, card.credit), (earlier.terms, card.terms))
    )
    return replace(
        card, credit=credit, terms=terms, training=f"{earlier.training}; then {training}"
    )


def _tidy(request: Request, state: RunState, scores: list[Score], judge: Judge) -> None:
    """An earlier model is kept only if it beat the last on the cases that both were scored on."""
    best = read_description(request.best_file).card.accuracy if request.best_file.exists() else ()
    compared = {case.name for case in judge.cases[: state.validations[0].cases]} if best else set()
    last = accuracy_of([score for score in scores if score.case in compared])
    if last and mean_dice(best) > mean_dice(last) + 1:
        logger.info("%s, from on the way, validated better than the last model.", request.best_file)
    else:
        request.best_file.unlink(missing_ok=True)
    request.checkpoint.unlink()
    (request.folder / FIRST_MODEL).unlink(missing_ok=True)
    logger.info(
        "Wrote %s after %.1f minutes of training, %.0f%% of them waiting for data.",
        *(request.model_file, state.seconds / 60, 100 * state.waited / max(state.seconds, 1e-9)),
    )
    if scores and not any(score.agreement.dice for score in scores):
        logger.warning("The model finds nothing in the validation cases. Train it for longer.")
