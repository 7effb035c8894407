"""From a volume node to a segmentation node."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from phnet.errors import PHNetError
from phnet.organs import CUT_TAG, Organ
from phnet.schema import parse
from phnet.volume import Segmentation, Volume
from phnet.worker.messages import Message
from PHNetSegmentLib import doubt, scene, volumes
from PHNetSegmentLib.jobs import Job, Runner
from PHNetSegmentLib.nodes import Node, is_present, ras_bounds


def start(
    runner: Runner,
    volume_node: Node,
    model: Path,
    channels: Sequence[Node],
    organs: Sequence[str] | None,
    region: Node | None,
) -> Job:
    started, stamp = time.monotonic(), volumes.stamp(volume_node)
    further, places = as_channels(channels)

    def finish(job: Job, reply: Message) -> str:
        if not is_present(volume_node):
            raise PHNetError("The scan was removed, so its result was dropped.")
        if not volume_node.GetImageData() or volumes.stamp(volume_node) != stamp:
            raise PHNetError("The scan was changed meanwhile. Segment it again.")
        answer, (labels, unsure) = reply.fields, reply.volumes
        if answer["found"]:
            sought = parse(tuple[Organ, ...], answer["organs"], "organs")
            cut = frozenset(answer["cut"])
            result = Segmentation(labels.voxels, labels.ijk_to_ras, sought, cut=cut)
            job.node = scene.add_segmentation(result, answer["found"], volume_node, name_of(model))
            if region:
                job.node.SetAttribute(CUT_TAG, "1")
            doubt.note_places(job.node, answer["places"], volume_node)
            doubt.add_overlay(job.node, unsure, volume_node)
        return f"{answer['summary']} It took {time.monotonic() - started:.1f} s."

    fields = {
        "model": str(model),
        "to_shown": volumes.to_shown(volume_node).tolist(),
        "channel_places": places,
        "organs": None if organs is None else list(organs),
        "region": _box(region, volume_node) if region else None,
    }
    runner.hold(volume_node, afresh=True)
    return runner.submit(Job("segment", finish), fields, further)


def name_of(model: Path) -> str:
    """Every run's file has the same name, so there its folder stands for it."""
    return model.parent.name if model.stem == "model" else model.stem


def as_channels(nodes: Sequence[Node]) -> tuple[list[Volume], list[list[float]]]:
    """Each one's voxels as they are shown, and its slices' places."""
    shown = [volumes.as_shown(node) for node in nodes]
    return [scan for scan, _ in shown], [stack.places.tolist() for _, stack in shown]


def _box(region: Node, volume_node: Node) -> list[list[float]]:
    """The upright box around a region, where the model sees the scan."""
    corners = itertools.product(*ras_bounds(region))
    own = np.array([(*volumes.from_world(volume_node, corner), 1) for corner in corners])
    shown = (own @ volumes.to_shown(volume_node).T)[:, :3]
    return [shown.min(axis=0).tolist(), shown.max(axis=0).tolist()]
