"""A corrector's training run."""

from __future__ import annotations

from pathlib import Path

import torch

from phnet.correction.corrector import SHAPE, Corrector
from phnet.correction.view import ADDED, CHANNELS, KEPT, REMOVED
from phnet.model.description import Card, Description, Recipe
from phnet.model.file import Model
from phnet.networks.settings import PHNetSettings
from phnet.organs import organ_named
from phnet_train.batch import Batch
from phnet_train.checkpoint import Budget, RunState
from phnet_train.corrector.examples import Examples
from phnet_train.corrector.learner import ClickLearner
from phnet_train.loop import run_loop
from phnet_train.plan import Plan

PLAN = Plan(
    Recipe((2, 1, 1), None),  # only the proportions hold: a request chooses its zoom and window
    PHNetSettings(
        widths=(16, 32, 64, 96),
        planar_levels=1,
        blocks=(0, 1, 1, 2),
        segment_lengths=(1,),
        deep="conv",
    ),
    SHAPE,
    batch=5,
    learning_rate=0.006,
    frozen_norms=0.12,
)
_SMALL_VIEWS, _SMALL_UNTIL = (16, 32, 32), 0.2  # a new network learns more from many small ones
_SEQUELS_FROM = 0.12


def train_corrector(
    examples: Examples,
    budget: Budget,
    checkpoint: Path,
    plan: Plan = PLAN,
    earlier: Model | None = None,
) -> tuple[Model, RunState]:
    """Train a new corrector, or go on from an `earlier` one's weights."""
    classes = {"kept": KEPT, "added": ADDED, "removed": REMOVED}
    organs = tuple(organ_named(name, label) for name, label in classes.items())
    description = Description(CHANNELS, (plan.stage,), organs, Card(), kind="corrector")
    learner = ClickLearner(description, plan, torch.device("cpu"))
    if earlier:
        learner.start_from(earlier)
    state = RunState(plan, budget, None, "")
    corrector = Corrector(learner.model)

    def watch(now: RunState) -> None:
        nonlocal state, corrector
        state = now
        if now.step % 50 == 0:
            corrector = Corrector(learner.model)

    def draw(step: int) -> Batch:
        examples.add_mistake()
        if step % 2 and (earlier or state.done > _SEQUELS_FROM):
            examples.add_sequel(corrector)
        if not earlier and state.done < _SMALL_UNTIL:
            return examples.batch(plan.batch + 1, _SMALL_VIEWS)
        return examples.batch(plan.batch, plan.patch)

    return learner.model, run_loop(learner, draw, state, checkpoint, watch=watch)
