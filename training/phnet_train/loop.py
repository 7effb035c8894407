"""The training loop."""

from __future__ import annotations

import itertools
import signal
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from phnet.errors import PHNetError
from phnet_train import progress, team
from phnet_train.batch import Batch
from phnet_train.checkpoint import RunState, save_checkpoint
from phnet_train.learner import Learner

_CHECKPOINT_SECONDS = 60
_VALIDATE_AT = (0.2, 0.4, 0.6, 0.8)  # shares of the run


def run_loop(
    learner: Learner,
    draw: Callable[[int], Batch],
    state: RunState,
    checkpoint: Path,
    validate: Callable[[RunState], RunState] = lambda state: state,
    watch: Callable[[RunState], object] = lambda state: None,
) -> RunState:
    """Learn until the budget is spent, or until Ctrl+C or SIGTERM. Ends with a checkpoint.

    `draw` gives a step's batch. `validate` is called four times on the way, and `watch` each step.
    """
    saved_at = state.seconds
    batches = _batches(draw, state.step, ahead=learner.device.type != "cpu")
    with closing(batches), progress.showing(state) as show, _stop_requests() as requests:
        while state.done < 1:
            before, started = state.done, time.monotonic()
            try:
                batch = next(batches)
                waited = time.monotonic() - started
                loss = learner.learn(batch, state.step, state.done)
            except NotImplementedError as error:  # as some operations are on MPS
                raise PHNetError(
                    f"Use --device cpu: this one cannot train. {error!s:.150}"
                ) from error
            seconds, stop = team.largest(time.monotonic() - started, len(requests))
            state = stepped = state.stepped(loss, seconds, waited)
            if not stop and any(before < share <= state.done < 1 for share in _VALIDATE_AT):
                state = validate(state)
            due = state is not stepped or state.seconds - saved_at >= _CHECKPOINT_SECONDS
            if stop or due or state.done >= 1:
                saved_at = state.seconds
                if team.is_first():
                    save_checkpoint(checkpoint, state, learner.state())
            show(state)
            watch(state)
            if stop:
                break
    return state


def _batches(draw: Callable[[int], Batch], first: int, ahead: bool) -> Generator[Batch, None, None]:
    """Beside a GPU, the next batch is read while this one is learnt. A CPU has no core to spare."""
    if not ahead:
        yield from map(draw, itertools.count(first))
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(draw, first)
        for step in itertools.count(first + 1):
            batch, coming = coming.result(), reader.submit(draw, step)
            yield batch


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
