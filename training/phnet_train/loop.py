"""The training loop."""

from __future__ import annotations

import logging
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from statistics import fmean

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

from phnet_train.checkpoint import RunState, save_checkpoint
from phnet_train.learner import Learner
from phnet_train.patches import TrainingScan, draw_batch

logger = logging.getLogger(__name__)

_CHECKPOINT_SECONDS = 60
_VALIDATE_AT = (0.25, 0.5, 0.75)  # shares of the run


def run_loop(
    learner: Learner,
    scans: list[TrainingScan],
    state: RunState,
    checkpoint: Path,
    validate: Callable[[], object],
) -> RunState:
    """Learn until the budget is spent, or until Ctrl+C or SIGTERM. Ends with a checkpoint."""
    origin = time.monotonic() - state.seconds
    saved_at, losses = state.seconds, []
    with _progress_bar() as bar, _stop_requests() as stop:
        task = bar.add_task("", total=1)
        while state.done < 1 and not stop:
            before = state.done
            images, classes = draw_batch(scans, state.plan, state.step)
            losses.append(learner.learn(images, classes, state.step, state.done))
            state = replace(state, step=state.step + 1, seconds=time.monotonic() - origin)
            summary = f"step {state.step}, loss {fmean(losses):.3f}"
            bar.update(task, completed=state.done, description=summary)
            if stop or state.done >= 1 or state.seconds - saved_at >= _CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, state, learner.state())
                logger.info("%3.0f%%  %s", 100 * min(state.done, 1), summary)
                saved_at, losses = state.seconds, []
            if any(before < share <= state.done < 1 for share in _VALIDATE_AT):
                validate()
                origin = time.monotonic() - state.seconds  # or it could eat the rate's decay
    return state


def _progress_bar() -> Progress:
    console = Console(stderr=True)
    columns = "{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=console, disable=not console.is_terminal, transient=True)


@contextmanager
def _stop_requests() -> Iterator[list[int]]:
    """A list that gains each Ctrl+C or SIGTERM, so that the step in hand can be finished."""
    received: list[int] = []
    previous = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
