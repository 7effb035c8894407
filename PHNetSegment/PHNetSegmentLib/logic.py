"""Segmenting a volume node in the worker, without any widget."""

from __future__ import annotations

import itertools
import logging
import os
import time
from dataclasses import dataclass, field

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic
from slicer.util import VTKObservationMixin

from phnet.errors import PHNetError
from phnet.messages import Message
from phnet.model.catalogue import DEFAULT_MODEL, find_model
from phnet.organs import Organ
from phnet.schema import parse
from phnet.volume import Grid, Segmentation
from PHNetSegmentLib import scene
from PHNetSegmentLib.client import Worker
from PHNetSegmentLib.scene import Node

logger = logging.getLogger(__name__)


@dataclass
class Job:
    """One click of Segment. Once it is over it has a `summary`, and a `node` if it found organs."""

    number: int
    volume_node: Node
    image_time: int
    grid: Grid
    model_name: str
    started: float = field(default_factory=time.monotonic)
    done: float = 0
    summary: str = ""
    failed: bool = False
    node: Node | None = None


class PHNetSegmentLogic(ScriptedLoadableModuleLogic, VTKObservationMixin):
    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        VTKObservationMixin.__init__(self)
        self.worker: Worker | None = None
        self.device: str | None = None  # known once the worker is ready
        self.job: Job | None = None  # while one runs
        self._numbers = itertools.count(1)
        # Node IDs are reused after a scene closes, so a late result could land on a stranger.
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._onSceneClosing)

    @property
    def waiting(self) -> bool:
        """Whether the worker owes a reply, so that `poll` should be called."""
        return self.worker is not None and (self.job is not None or self.device is None)

    def warmUp(self) -> Worker:
        """Start the worker unless it runs, so that torch is loaded before it is needed."""
        if self.worker is None or self.worker.process.poll() is not None:
            self.worker, self.device = Worker(), None
        return self.worker

    def start(self, volumeNode: Node, model: str | os.PathLike[str] = DEFAULT_MODEL) -> Job:
        """Begin to segment. `poll` moves the job on."""
        self.cancel()
        path, scan = find_model(model).resolve(), scene.volume_from_node(volumeNode)
        name = path.parent.name if path.stem == "model" else path.stem
        image_time = volumeNode.GetImageData().GetMTime()
        job = Job(next(self._numbers), volumeNode, image_time, scan.grid, name)
        self.warmUp().send(Message("segment", job.number, {"model": str(path)}, scan))
        self.job = job
        return job

    def segment(self, volumeNode: Node, model: str | os.PathLike[str] = DEFAULT_MODEL) -> Node:
        """For scripts: wait for the segmentation node. It is None if no organ was found."""
        job = self.start(volumeNode, model)
        while self.job:
            self.poll()
        if job.failed:
            raise PHNetError(job.summary)
        return job.node

    def poll(self) -> None:
        """Take in what the worker has sent."""
        while self.worker and self.waiting and (reply := self.worker.poll()):
            if details := reply.fields.get("details"):
                logger.error("PHNetSegment's worker: %s", details)
            if reply.kind == "ready":
                self.device = reply.fields["device"]
            elif reply.kind == "ended":
                self.worker = self.device = None
                self._end(_why_ended(reply), failed=True)
            elif self.job and reply.number == self.job.number:
                self._advance(self.job, reply)

    def cancel(self) -> None:
        """Stop the running job at once, by ending its worker and starting another."""
        if self.job:
            self.stopWorker()
            self.warmUp()

    def stopWorker(self) -> None:
        self._end("Cancelled.")
        if self.worker:
            self.worker.close()
        self.worker = self.device = None

    def cleanup(self) -> None:
        self.removeObservers()
        self.stopWorker()

    def _onSceneClosing(self, caller: object, event: object) -> None:
        self.cancel()

    def _advance(self, job: Job, reply: Message) -> None:
        image = job.volume_node.GetImageData()
        if reply.kind == "progress":
            job.done = reply.fields["done"]
        elif reply.volume is None:
            self._end(reply.fields["text"], failed=True)
        elif not slicer.mrmlScene.IsNodePresent(job.volume_node):
            self._end("The scan was removed, so its result was dropped.", failed=True)
        elif image is None or image.GetMTime() != job.image_time:
            self._end("The scan was changed meanwhile. Segment it again.", failed=True)
        else:
            organs = parse(tuple[Organ, ...], reply.fields["organs"], "organs")
            result = Segmentation(reply.volume.voxels, reply.volume.ijk_to_ras, organs)
            self._end(result.summary())
            if result.found():
                job.node = scene.add_segmentation(result, job.grid, job.volume_node, job.model_name)
            job.summary += f" It took {time.monotonic() - job.started:.1f} s."

    def _end(self, summary: str, failed: bool = False) -> None:
        if self.job:
            self.job.summary, self.job.failed, self.job = summary, failed, None


def _why_ended(reply: Message) -> str:
    last_line = reply.fields["details"].strip().rpartition("\n")[2]
    cause = last_line or f"status {reply.fields['status']}; memory may have run out"
    return f"The segmenting process stopped ({cause}). Click Segment to try again."
