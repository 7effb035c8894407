"""Requests to a worker process, from sending them to taking in their results."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from phnet.errors import PHNetError
from phnet.volume import Volume
from phnet.worker.messages import Message
from PHNetSegmentLib import volumes
from PHNetSegmentLib.client import Worker
from PHNetSegmentLib.nodes import Node

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.03


@dataclass(eq=False)
class Job:
    """One request. Once it is `over` it has a `summary`, and a `node` if it found organs."""

    kind: str
    finish: Callable[[Job, Message], str]  # takes in the result, and gives the summary
    done: float = 0
    summary: str = ""
    over: bool = False
    failed: bool = False
    node: Node | None = None


class Runner:
    """Keeps one worker, starts it again when it has died, and knows which replies it owes."""

    def __init__(self, module: str) -> None:
        self.module = module
        self.worker: Worker | None = None
        self.device: str | None = None  # known once the worker is ready
        self.jobs: dict[int, Job] = {}
        self._numbers = itertools.count(1)

    def start(self) -> Worker:
        """Start the worker unless it runs, so that torch is loaded before it is needed."""
        while self.worker and self.worker.process.poll() is not None:
            self._take(self.worker.poll())  # its last words
        if self.worker is None:
            self.worker, self.device = Worker(self.module), None
        return self.worker

    def hold(self, volume_node: Node, afresh: bool = False) -> None:
        """See that the worker has this scan. A script may change voxels without telling VTK."""
        worker, stamp = self.start(), volumes.stamp(volume_node)
        if afresh or worker.scan != stamp:
            scan, stack = volumes.as_acquired(volume_node)
            worker.send(Message("hold", 0, {"places": stack.places.tolist()}, (scan,)))
            worker.scan = stamp

    def forget_scan(self) -> None:
        if self.worker and self.worker.scan:
            self.worker.send(Message("hold", 0, {}))
            self.worker.scan = None

    def submit(self, job: Job, fields: dict[str, Any], voxels: Sequence[Volume] = ()) -> Job:
        number = next(self._numbers)
        (self.worker or self.start()).send(Message(job.kind, number, fields, tuple(voxels)))
        self.jobs[number] = job
        return job

    def running(self, *kinds: str) -> Job | None:
        return next((job for job in self.jobs.values() if job.kind in kinds), None)

    @property
    def waiting(self) -> bool:
        """Whether the worker owes a reply, so that `poll` should be called."""
        return self.worker is not None and (bool(self.jobs) or self.device is None)

    def poll(self) -> bool:
        """Take in what the worker has sent, up to the first result. Was there anything?"""
        heard, owed, deadline = False, len(self.jobs), time.monotonic() + _POLL_SECONDS
        while self.worker and self.waiting and (reply := self.worker.poll()):
            self._take(reply)
            heard = True
            if len(self.jobs) != owed or time.monotonic() > deadline:
                break
        return heard

    def withdraw(self, job: Job) -> None:
        """Ignore any reply to a job. It can be submitted again."""
        self.jobs = {number: other for number, other in self.jobs.items() if other is not job}

    def drop(self, job: Job, summary: str = "Cancelled.", failed: bool = False) -> None:
        """End a job here."""
        self.withdraw(job)
        job.summary, job.failed, job.over = summary, failed, True

    def stop(self, summary: str = "Cancelled.", failed: bool = False) -> None:
        for job in list(self.jobs.values()):
            self.drop(job, summary, failed)
        if self.worker:
            self.worker.close()
        self.worker = self.device = None

    def _take(self, reply: Message | None) -> None:
        if reply is None:
            return
        if details := reply.fields.get("details"):
            logger.error("PHNetSegment's worker: %s", details)
        if reply.kind == "ready":
            self.device = reply.fields["device"]
        elif reply.kind == "ended":
            self.stop(_why_ended(reply), failed=True)
        elif job := self.jobs.get(reply.number):
            self._advance(job, reply)
        elif reply.kind == "error" and reply.number == 0 and self.worker:
            self.worker.scan = None

    def _advance(self, job: Job, reply: Message) -> None:
        if reply.kind == "progress":
            job.done = reply.fields["done"]
        elif reply.kind == "error":
            self.drop(job, reply.fields["text"], failed=True)
        else:
            self.drop(job, "The result could not be taken in.", failed=True)
            try:
                job.summary, job.failed = job.finish(job, reply), False
            except PHNetError as error:
                job.summary = str(error)


def _why_ended(reply: Message) -> str:
    last_line = reply.fields["details"].strip().rpartition("\n")[2]
    cause = last_line or f"status {reply.fields['status']}; memory may have run out"
    return f"The working process stopped ({cause}). Try again."
