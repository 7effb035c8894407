"""Segmenting and exporting nodes in the worker, without any widget."""

from __future__ import annotations

import itertools
import logging
import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic
from slicer.util import VTKObservationMixin

from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.io import ONE_FILE_AN_ORGAN
from phnet.model.catalogue import DEFAULT_MODEL, find_model
from phnet.organs import Organ
from phnet.schema import parse
from phnet.volume import Segmentation, Volume
from phnet.worker.messages import Message
from PHNetSegmentLib import scene, segments, volumes
from PHNetSegmentLib.client import Worker
from PHNetSegmentLib.nodes import Node

logger = logging.getLogger(__name__)


@dataclass
class Job:
    """One request. Once it is over it has a `summary`, and a `node` if it found organs."""

    kind: str
    number: int
    finish: Callable[[Job, Message], str]  # takes in the result, and gives the summary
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

    def segment(self, volumeNode: Node, model: str | os.PathLike[str] = DEFAULT_MODEL) -> Node:
        """For scripts: wait for the segmentation node. It is None if no organ was found."""
        return self.wait(self.start(volumeNode, model)).node

    def start(self, volumeNode: Node, model: str | os.PathLike[str] = DEFAULT_MODEL) -> Job:
        """Begin to segment. `poll` moves the job on."""
        started, path = time.monotonic(), find_model(model).resolve()
        scan, stack = volumes.as_shown(volumeNode)
        image_time = volumeNode.GetImageData().GetMTime()

        def finish(job: Job, reply: Message) -> str:
            if not slicer.mrmlScene.IsNodePresent(volumeNode):
                raise PHNetError("The scan was removed, so its result was dropped.")
            if not (image := volumeNode.GetImageData()) or image.GetMTime() != image_time:
                raise PHNetError("The scan was changed meanwhile. Segment it again.")
            organs = parse(tuple[Organ, ...], reply.fields["organs"], "organs")
            result = Segmentation(reply.volumes[0].voxels, reply.volumes[0].ijk_to_ras, organs)
            if result.found():
                name = path.parent.name if path.stem == "model" else path.stem
                job.node = scene.add_segmentation(
                    result, stack.even_grid.box_covering(result.grid), volumeNode, name
                )
            return f"{result.summary()} It took {time.monotonic() - started:.1f} s."

        fields = {"model": str(path), "places": stack.places.tolist()}
        return self._submit("segment", fields, [scan], finish)

    def startExport(
        self, node: Node, volumeNode: Node, path: Path, format: str, overwrite: bool = False
    ) -> Job:
        """Begin to write a node's segments, and beside them the table of their volumes."""
        path, table = path.absolute(), table_beside(path.absolute(), format)
        check_target(path, overwrite, folder=format == ONE_FILE_AN_ORGAN)
        check_target(table, overwrite)
        files = volumes.dicom_files(volumeNode) if format.endswith(".dcm") else []
        storage = volumeNode.GetStorageNode()
        inputs = [*files, storage.GetFileName() if storage else None]
        if os.path.realpath(path) in {os.path.realpath(name) for name in inputs if name}:
            raise PHNetError(f"{path} is the scan itself, which is never written over.")
        scan, stack = volumes.as_acquired(volumeNode)
        layers, methods = segments.layers_of(node, volumeNode, stack.even_grid)
        fields = {
            "path": str(path),
            "table": str(table),
            "format": format,
            "places": stack.places.tolist(),
            "dicom_files": files,
            "scan_name": volumeNode.GetName(),
            "organs": [[asdict(organ) for organ in layer.organs] for layer in layers],
            "methods": methods,
        }
        summary = f"Wrote {path.name} and {table.name}."
        return self._submit("export", fields, [scan, *layers], lambda job, reply: summary)

    def wait(self, job: Job) -> Job:
        while self.job is job:
            self.poll()
        if job.failed:
            raise PHNetError(job.summary)
        return job

    @property
    def waiting(self) -> bool:
        """Whether the worker owes a reply, so that `poll` should be called."""
        return self.worker is not None and (self.job is not None or self.device is None)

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

    def warmUp(self) -> Worker:
        """Start the worker unless it runs, so that torch is loaded before it is needed."""
        if self.worker is None or self.worker.process.poll() is not None:
            self.worker, self.device = Worker(), None
        return self.worker

    def cancel(self) -> None:
        """Stop segmenting at once, by ending the worker and starting another."""
        if self.job and self.job.kind == "segment":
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

    def _submit(
        self,
        kind: str,
        fields: dict[str, Any],
        voxels: list[Volume],
        finish: Callable[[Job, Message], str],
    ) -> Job:
        if self.job:
            raise PHNetError("The last request is still running.")
        job = Job(kind, next(self._numbers), finish)
        self.warmUp().send(Message(kind, job.number, fields, tuple(voxels)))
        self.job = job
        return job

    def _advance(self, job: Job, reply: Message) -> None:
        if reply.kind == "progress":
            job.done = reply.fields["done"]
        elif reply.kind == "error":
            self._end(reply.fields["text"], failed=True)
        else:
            self._end("The result could not be taken in.", failed=True)
            try:
                job.summary, job.failed = job.finish(job, reply), False
            except PHNetError as error:
                job.summary = str(error)

    def _end(self, summary: str, failed: bool = False) -> None:
        if self.job:
            self.job.summary, self.job.failed, self.job = summary, failed, None


def table_beside(path: Path, format: str) -> Path:
    return path.with_name(f"{path.name.removesuffix(f'.{format}')}.volumes.csv")


def _why_ended(reply: Message) -> str:
    last_line = reply.fields["details"].strip().rpartition("\n")[2]
    cause = last_line or f"status {reply.fields['status']}; memory may have run out"
    return f"The working process stopped ({cause}). Try again."
