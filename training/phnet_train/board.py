"""A run's curves as TensorBoard's event file."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from phnet_train import team
from phnet_train.checkpoint import RunState
from phnet_train.optimizer import rate_factor


@contextmanager
def logging_to(folder: Path, first: RunState) -> Iterator[Callable[[RunState], None]]:
    """Yields a function that logs what is new in a state. A full disk costs only the log."""
    if not team.is_first():
        yield lambda state: None
        return
    folder.mkdir(exist_ok=True)
    last = first

    def log(state: RunState) -> None:
        nonlocal last
        values, step = {}, state.step
        if len(state.losses) > len(last.losses) > 0:
            rate = state.plan.learning_rate * rate_factor(min(state.done, 1), state.plan.schedule)
            values = {"train/loss": last.losses[-1].loss, "train/learning_rate": rate}
        for now in state.validations[len(last.validations) :]:
            values |= {f"dice/{organ.organ}": organ.dice for organ in now.accuracy}
            values["validation/mean_dice"] = now.dice
        last = state
        with suppress(OSError):
            for name, value in values.items():
                events.write_event(
                    Event(wall_time=time.time(), step=step, summary=scalar(name, value))
                )
            events.flush()

    with closing(EventsWriter(str(folder / "events"))) as events:
        # This tells TensorBoard to drop what a killed run logged after its last checkpoint.
        events.write_event(
            Event(step=first.step + 1, session_log=SessionLog(status=SessionLog.START))
        )
        yield log
