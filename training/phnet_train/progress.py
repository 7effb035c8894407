"""Showing how far a run is: a bar on a terminal, and a plain line now and then for a log."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn

from phnet_train import team
from phnet_train.checkpoint import RunState

logger = logging.getLogger(__name__)

_LINE_SECONDS = 60


@contextmanager
def showing(first: RunState) -> Iterator[Callable[[RunState], None]]:
    console, logged_at = Console(stderr=True), first.seconds
    visible = console.is_terminal and team.is_first() and logger.isEnabledFor(logging.INFO)
    columns = TaskProgressColumn(), BarColumn(), "{task.description}"
    bar = Progress(*columns, console=console, disable=not visible, transient=True)
    task = bar.add_task("", total=1)

    def show(state: RunState) -> None:
        nonlocal logged_at
        done = min(state.done, 1)
        minutes = state.seconds * (1 - done) / max(done, 1e-9) / 60
        text = f"step {state.step}, loss {state.losses[-1].loss:.3f}, {minutes:.1f} min left"
        bar.update(task, completed=done, description=text)
        if not visible and (done == 1 or state.seconds - logged_at >= _LINE_SECONDS):
            logger.info("%3.0f%%  %s", 100 * done, text)
            logged_at = state.seconds

    with bar:
        yield show
