"""Judging a model during its run and at the end, through the code that users run."""

from __future__ import annotations

import logging
import time
from dataclasses import dataclass, replace

from phnet.model.file import Model, save_model
from phnet_train import team
from phnet_train.checkpoint import RunState, Validation
from phnet_train.data.case import Case
from phnet_train.data.dataset import Dataset
from phnet_train.evaluation import Score, accuracy_of, by_model, score, with_accuracy
from phnet_train.request import Request

logger = logging.getLogger(__name__)

_LEAST_SECONDS = 5  # of training; before that, the end is too near for a look on the way
_SHARE = 0.08  # of the time trained so far, for the first look; later ones take the same cases


@dataclass(frozen=True)
class Judge:
    request: Request
    dataset: Dataset
    cases: list[Case]

    def scores(self, model: Model, cases: list[Case]) -> list[Score]:
        """The team shares the cases out."""
        result_for = by_model([model], self.dataset, self.request.device)
        return team.gathered(score(result_for, self.dataset, cases[team.rank() :: team.size()]))

    def on_the_way(self, model: Model, state: RunState) -> RunState:
        """Score as many cases as cost little, and keep the best model so far, or else the last."""
        if state.seconds < _LEAST_SECONDS:
            return state
        started, earlier, count, seconds = time.monotonic(), state.validations, 0, 0.0
        cases, scores = self.cases[: earlier[0].cases] if earlier else self.cases, list[Score]()
        while count < len(cases) and (earlier or seconds < _SHARE * state.seconds):
            some = cases[count : count + team.size()]
            scores, count = scores + self.scores(model, some), count + len(some)
            (seconds,) = team.largest(time.monotonic() - started)
        if count and not earlier:  # set aside what the last validation will take
            seconds += seconds / count * len(self.cases)
        state, is_best = replace(state, overhead=state.overhead + seconds), not earlier
        if scores:
            state = recorded(state, scores, count)
            is_best = all(state.validations[-1].dice > one.dice for one in earlier)
        if is_best and team.is_first():
            save_model(measured(model, scores, count), self.request.best_file)
        return state


def recorded(state: RunState, scores: list[Score], cases: int) -> RunState:
    now = Validation(state.step, cases, accuracy_of(scores))
    each = ", ".join(f"{organ.organ} {organ.dice:.1f}" for organ in now.accuracy)
    logger.info("Validation Dice %.1f on %d cases: %s", now.dice, cases, each)
    return replace(state, validations=(*state.validations, now))


def measured(model: Model, scores: list[Score], cases: int) -> Model:
    return with_accuracy(model, scores, f"{cases} validation scans") if scores else model
