"""Each segment's measurements, kept up to date by the worker."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from phnet.errors import PHNetError
from phnet.measurement import Measurement
from phnet.worker.messages import Message
from PHNetSegmentLib import scene, segments
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.nodes import Node


class Measurements:
    """A row is kept with its segment's stamp, and is never shown for another."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._rows: dict[str, tuple[object, Measurement]] = {}
        self._job: Job | None = None
        self._asked: tuple[object, object] = None, None  # its stamps, and its worker

    def current(self, node: Node) -> dict[str, Measurement]:
        """By segment ID, the rows that are true now."""
        stamps = _stamps(node)
        return {key: row for key, (stamp, row) in self._rows.items() if stamps.get(key) == stamp}

    def renew(self, node: Node) -> Job | None:
        """Ask for the rows that are missing. What has failed waits for a change or a new worker."""
        stamps, current = _stamps(node), self.current(node)
        ids = [key for key in stamps if key not in current]
        if self._job and not self._job.over:
            return self._job
        same = stamps == self._asked[0] and self._runner.worker in (None, self._asked[1])
        if not ids or (self._job and self._job.failed and same):
            return None

        def finish(job: Job, reply: Message) -> str:
            for key, row in reply.fields["rows"].items():
                self._rows[key] = stamps[key], Measurement(**row | {"organ": names[key]})
            return ""

        volume_node = scene.source_volume(node)
        snapshot = segments.snapshot(node, volume_node, ids)
        names = {segment.id: segment.name for segment in snapshot.segments}
        self._runner.hold(volume_node)
        job = self._runner.submit(Job("measure", finish), snapshot.fields, snapshot.layers)
        self._job, self._asked = job, (stamps, self._runner.worker)
        return job

    @contextmanager
    def changing_only(self, node: Node, ids: Collection[str]) -> Iterator[None]:
        """Segments share a label map and so its time. Spare those that an edit leaves alone."""
        spared = {key: row for key, row in self.current(node).items() if key not in ids}
        yield
        stamps = _stamps(node)
        self._rows |= {key: (stamps[key], row) for key, row in spared.items()}


def _stamps(node: Node) -> dict[str, object]:
    volume_node = scene.source_volume(node)
    try:
        return segments.stamps(node, volume_node) if volume_node else {}
    except PHNetError:  # what is no 3D scan has nothing to measure
        return {}
