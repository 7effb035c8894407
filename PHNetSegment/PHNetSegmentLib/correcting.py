"""Clicks and strokes, in the order that they were made, with undo and redo."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from phnet.correction import Click
from phnet.errors import PHNetError
from phnet.schema import parse
from phnet.volume import Volume
from phnet.worker.messages import Message
from PHNetSegmentLib import notes, placement, scene, segments, volumes
from PHNetSegmentLib.edits import Change
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.nodes import LABELMAP, Node, is_present

# Makes changes to a node, and tells whether it could.
Apply = Callable[[Node, Sequence[Change]], bool]


@dataclass(frozen=True)
class Step:
    """One correction: its changes, and its segment's clicks before and after."""

    id: str
    changes: list[Change]
    before: Sequence[Click]
    after: Sequence[Click]

    def reversed(self) -> Step:
        return Step(self.id, [c.reversed() for c in self.changes], self.after, self.before)


@dataclass(frozen=True)
class _Wish:
    job: Job
    node: Node
    id: str
    clicks: list[Click]


class Corrections:
    """A click is sent once the one before it has landed, so it starts from the segment as it is."""

    def __init__(self, runner: Runner, apply: Apply) -> None:
        self._runner, self._apply = runner, apply
        self._wishes: deque[_Wish] = deque()  # the first may be with the worker
        self.undos: defaultdict[Node, list[Step]] = defaultdict(list)
        self.redos: defaultdict[Node, list[Step]] = defaultdict(list)

    @property
    def pending(self) -> Job | None:
        return next((wish.job for wish in self._wishes if not wish.job.over), None)

    def start(self, node: Node, organ: str, world: Sequence[Sequence[float]], add: bool) -> Job:
        volume_node = _scan_of(node)
        key, segment = segments.get_or_add(node, organ)
        _refuse_if_done(segment, "correct it")
        clicks = [Click(volumes.from_world(volume_node, ras), add) for ras in world]
        wish = _Wish(Job("correct", lambda job, reply: ""), node, key, clicks)
        self._wishes.append(wish)
        self.advance()
        return wish.job

    def advance(self) -> None:
        """Send the next click, unless one is with the worker."""
        while self._wishes and not self._runner.running("correct"):
            wish = self._wishes[0]
            try:
                if wish.job.over:
                    self._wishes.popleft()
                else:
                    self._send(wish)
            except PHNetError as error:
                self._runner.drop(wish.job, str(error), failed=True)

    def can_undo(self, node: Node) -> bool:
        return bool(self._unfinished(node) or self.undos.get(node))

    def can_redo(self, node: Node) -> bool:
        return bool(self.redos.get(node)) and not self._unfinished(node)

    def undo(self, node: Node) -> None:
        """Take back the last click, also if it has not landed yet."""
        if unfinished := self._unfinished(node):
            self._runner.drop(unfinished[-1].job, "")
        else:
            self._replay(node, self.undos[node], self.redos[node])

    def redo(self, node: Node) -> None:
        if self.can_redo(node):
            self._replay(node, self.redos[node], self.undos[node])

    def forget(self, everything: bool = False) -> None:
        """Let go of the nodes that have left the scene, or of all."""
        for node in {*self.undos, *self.redos, *(wish.node for wish in self._wishes)}:
            if everything or not is_present(node):
                self.undos.pop(node, None)
                self.redos.pop(node, None)
                for wish in self._unfinished(node):
                    self._runner.drop(wish.job)

    def _unfinished(self, node: Node) -> list[_Wish]:
        return [wish for wish in self._wishes if wish.node is node and not wish.job.over]

    def _send(self, wish: _Wish) -> None:
        state, volume_node = _state(wish), _scan_of(wish.node)
        snapshot = segments.snapshot(wish.node, volume_node)
        fields = {**snapshot.fields, "id": wish.id, "clicks": list(map(asdict, wish.clicks))}
        wish.job.finish = partial(self._land, wish, state)
        self._runner.hold(volume_node)
        self._runner.submit(wish.job, fields, snapshot.layers)

    def _land(self, wish: _Wish, state: object, job: Job, reply: Message) -> str:
        if _state(wish) != state:  # so the answer is to a question that no longer stands
            job.over = False
            return ""
        node = wish.node
        to_node = np.linalg.inv(placement.to_scan(node, _scan_of(node)))  # type: ignore[arg-type]
        changes = [
            Change.of(key, Volume(signs.voxels, to_node @ signs.ijk_to_ras))
            for key, signs in zip(reply.fields["ids"], reply.volumes, strict=True)
        ]
        segment = node.GetSegmentation().GetSegment(wish.id)
        held = parse(tuple[Click, ...], reply.fields["clicks"], "clicks")
        if not changes:
            notes.note_clicks(segment, held)  # it is the user's word all the same
            side = "in" if wish.clicks[0].add else "outside"
            return f"That place is {side} {segment.GetName()} already."
        step = Step(wish.id, changes, notes.clicks(segment), held)
        if not self._take(node, step):
            raise PHNetError("The label map has voxels of no segment there. Erase them first.")
        self.undos[node].append(step.reversed())
        self.redos[node].clear()
        return ""

    def _replay(self, node: Node, source: list[Step], target: list[Step]) -> None:
        if not source:
            return
        known = segments.by_id(node)
        for change in source[-1].changes:
            if change.id in known:
                _refuse_if_done(known[change.id], "change it")
        step = source.pop()
        if not self._take(node, step):
            raise PHNetError("That place has been edited by other means since, and stays as it is.")
        target.append(step.reversed())

    def _take(self, node: Node, step: Step) -> bool:
        if taken := self._apply(node, step.changes):
            notes.note_clicks(node.GetSegmentation().GetSegment(step.id), step.after)
        return taken


def _scan_of(node: Node) -> Node:
    """Raise unless clicks can work on this node."""
    volume_node = scene.required_scan(node)
    if node.GetSegmentation().GetSourceRepresentationName() != LABELMAP:
        raise PHNetError(
            f"{node.GetName()} holds contours or surfaces. Edit it once in the Segment Editor, "
            "which turns it into a label map."
        )
    if placement.to_scan(node, volume_node) is None:
        raise PHNetError(f"A warp lies between {node.GetName()} and its scan. Harden it first.")
    return volume_node


def _state(wish: _Wish) -> object:
    """All that the answer to a click depends on."""
    stamps, known = segments.stamps(wish.node, _scan_of(wish.node)), segments.by_id(wish.node)
    if wish.id not in known:
        raise PHNetError("The segment was removed, so its click was dropped.")
    return stamps, [key for key in known if key != wish.id and notes.is_done(known[key])]


def _refuse_if_done(segment: Node, action: str) -> None:
    if notes.is_done(segment):
        raise PHNetError(f"{segment.GetName()} is marked as done. Untick Done to {action}.")
