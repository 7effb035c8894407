"""All that the module can do, without any widget. The panel and scripts both call this."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleLogic
from slicer.util import VTKObservationMixin

from phnet.errors import PHNetError
from phnet.measurement import Measurement
from phnet.model.catalogue import DEFAULT_MODEL, find_model
from PHNetSegmentLib import edits, exporting, notes, saving, segmenting, segments
from PHNetSegmentLib.client import Worker
from PHNetSegmentLib.correcting import Corrections
from PHNetSegmentLib.fine_tuning import FineTuning
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.measuring import Measurements
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.surfaces import Surfaces

ModelName = str | os.PathLike[str]
Places = Sequence[Sequence[float]]


class PHNetSegmentLogic(ScriptedLoadableModuleLogic, VTKObservationMixin):
    """Each `start…` returns a job at once. `poll` moves jobs on, and `wait` sees one through."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        VTKObservationMixin.__init__(self)
        self.runner = Runner("phnet.worker")
        self.corrections = Corrections(self.runner, self._change)
        self.measurements = Measurements(self.runner)
        self.surfaces = Surfaces()
        self.fineTuning = FineTuning()
        # Node IDs are reused after a scene closes, so a late result could land on a stranger.
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self._onSceneClosing)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.NodeRemovedEvent, self._onNodeRemoved)

    def segment(self, volumeNode: Node, model: ModelName = DEFAULT_MODEL, **options: Any) -> Node:
        """For scripts: `start`, and wait for the node. It is None if no organ was found."""
        return self.wait(self.start(volumeNode, model, **options)).node

    def start(
        self,
        volumeNode: Node,
        model: ModelName = DEFAULT_MODEL,
        *,
        channels: Sequence[Node] = (),
        organs: Sequence[str] | None = None,
        region: Node | None = None,
    ) -> Job:
        """Begin to segment. `channels` are further volumes, and `region` is an ROI node."""
        path = find_model(model).resolve()
        return segmenting.start(self._idle(), volumeNode, path, channels, organs, region)

    def correct(self, node: Node, organ: str, *, add: Places = (), remove: Places = ()) -> None:
        """For scripts: click a segment, by its name or ID, at each of these places in the views."""
        for places, adding in ((add, True), (remove, False)):
            for place in places:
                self.wait(self.startCorrection(node, segments.id_of(node, organ), [place], adding))

    def startCorrection(self, node: Node, organ: str, stroke: Places, add: bool) -> Job:
        return self.corrections.start(node, organ, stroke, add)

    def undo(self, node: Node) -> None:
        self.corrections.undo(node)

    def redo(self, node: Node) -> None:
        self.corrections.redo(node)

    def markDone(self, node: Node, organ: str, done: bool = True) -> None:
        """For scripts: by a segment's name or ID."""
        self.setDone(node, segments.id_of(node, organ), done)

    def setDone(self, node: Node, id: str, done: bool) -> None:
        """An organ that was not found, and is done, is confirmed as absent."""
        notes.note_done(segments.get_or_add(node, id)[1], done)

    def measure(self, node: Node) -> dict[str, Measurement]:
        """For scripts: wait for each segment's measurements, by its name."""
        self.warmUp()
        while job := self.measurements.renew(node):
            self.wait(job)
        names = {key: segment.GetName() for key, segment in segments.by_id(node).items()}
        rows = self.measurements.current(node).items()
        return {names[key]: replace(row, organ=names[key]) for key, row in rows}

    def startExport(
        self, node: Node, volumeNode: Node, path: Path, format: str, overwrite: bool = False
    ) -> Job:
        """Begin to write a node's segments, and beside them the table of their volumes."""
        return exporting.start(self._idle(), node, volumeNode, path, format, overwrite)

    def startSavingCase(
        self,
        node: Node,
        folder: Path,
        *,
        patient: str = "",
        channels: Sequence[Node] = (),
        kinds: Sequence[str] = (),
    ) -> Job:
        """Begin to add the node's scan, with the organs that are done, to a folder of cases.

        `kinds` names the scan and its further `channels` as a model does.
        """
        return saving.start(self._idle(), node, folder, channels, kinds, patient)

    def startFineTuning(
        self, cases: Path, model: ModelName = DEFAULT_MODEL, minutes: float = 10
    ) -> Job:
        """Begin to train on saved cases. What comes of it is `fineTuning.result`."""
        return self.fineTuning.start(cases, find_model(model).resolve(), minutes)

    @property
    def job(self) -> Job | None:
        """The segmenting, export, saving or correction that is under way."""
        return self.runner.running("segment", "export", "save") or self.corrections.pending

    @property
    def worker(self) -> Worker | None:
        return self.runner.worker

    @property
    def device(self) -> str | None:
        return self.runner.device

    @property
    def waiting(self) -> bool:
        """Whether `poll` has something to do soon, apart from following the fine-tuning."""
        return self.runner.waiting or bool(self.corrections.pending or self.surfaces.due)

    def poll(self) -> bool:
        """Do one short piece of what is due. Has anything happened?"""
        if self.surfaces.due and not self.corrections.pending:
            self.surfaces.make_one()
            return True
        job, heard = self.job, self.runner.poll()
        self.corrections.advance()
        return self.fineTuning.poll() or heard or job is not self.job

    def wait(self, job: Job) -> Job:
        while not job.over or self.surfaces.due:
            self.poll()
        if job.failed:
            raise PHNetError(job.summary)
        return job

    def warmUp(self) -> Worker:
        return self.runner.start()

    def cancel(self) -> None:
        """Stop segmenting at once, by ending the worker and starting another."""
        if self.runner.running("segment"):
            if click := self.runner.running("correct"):
                self.runner.withdraw(click)  # so the next poll sends it to the new worker
            self.runner.stop()
            self.runner.start()

    def cancelFineTuning(self) -> None:
        self.fineTuning.runner.stop()

    def cleanup(self) -> None:
        self.removeObservers()
        self.corrections.forget(everything=True)
        self.runner.stop()
        self.cancelFineTuning()

    def _idle(self) -> Runner:
        if self.job:
            raise PHNetError("The last request is still running.")
        return self.runner

    def _change(self, node: Node, changes: Sequence[edits.Change]) -> bool:
        ids = [change.id for change in changes]
        with self.measurements.changing_only(node, ids):
            changed = edits.apply(node, changes)
        self.surfaces.renew(node, ids)
        return changed

    def _onSceneClosing(self, caller: object, event: object) -> None:
        self.corrections.forget(everything=True)
        self.cancel()
        self.runner.forget_scan()

    def _onNodeRemoved(self, caller: object, event: object) -> None:
        self.corrections.forget()
