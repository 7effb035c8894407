"""A segmentation node's segments, as they are now, for the worker."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from phnet.errors import PHNetError
from phnet.io.export import distinct
from phnet.organs import CUT_TAG, MODEL_TAG, Organ
from phnet.volume import Volume
from phnet.worker.segments import Segment
from PHNetSegmentLib import notes, placement, scene, volumes
from PHNetSegmentLib.nodes import LABELMAP, Node, voxels_of


@dataclass(frozen=True)
class Snapshot:
    """`layers` are views of the node's label maps, placed in the scan's own coordinates."""

    segments: list[Segment]
    layers: list[Volume]

    @property
    def fields(self) -> dict[str, Any]:
        return {"segments": [asdict(segment) for segment in self.segments]}

    def copied_layers(self) -> list[Volume]:
        """For a file, which must not show an edit that is made while they are on their way."""
        return [Volume(layer.voxels.copy(), layer.ijk_to_ras) for layer in self.layers]


def by_id(node: Node) -> dict[str, Node]:
    segmentation = node.GetSegmentation()
    return {key: segmentation.GetSegment(key) for key in segmentation.GetSegmentIDs()}


def snapshot(node: Node, volume_node: Node, ids: Sequence[str] | None = None) -> Snapshot:
    """Some of a node's segments, or all."""
    segments, places = [], {}
    layers: list[Volume] = []
    for key, segment in by_id(node).items():
        if ids is not None and key not in ids:
            continue
        image = segment.GetRepresentation(LABELMAP)
        if image not in places:
            layer = placement.placed(image, node, volume_node)
            places[image] = len(layers) if layer else None
            layers += [layer] if layer else []
        segments.append(
            Segment(
                key,
                segment.GetName() or "",
                places[image],
                segment.GetLabelValue(),
                done=notes.is_done(segment),
                own=not segment.HasTag(MODEL_TAG),
                cut=segment.HasTag(CUT_TAG),
                clicks=tuple(notes.clicks(segment)),
            )
        )
    return Snapshot(segments, layers)


def stamps(node: Node, volume_node: Node) -> dict[str, object]:
    """For each segment, a value that stays equal for as long as it and the scan do."""
    matrix = placement.to_scan(node, volume_node)
    frame = volumes.stamp(volume_node), None if matrix is None else matrix.tobytes()
    return {
        key: (frame, image.GetMTime(), segment.GetLabelValue())
        for key, segment in by_id(node).items()
        if (image := segment.GetRepresentation(LABELMAP))
    }


def is_blank(node: Node) -> bool:
    images = (segment.GetRepresentation(LABELMAP) for segment in by_id(node).values())
    return all(image and voxels_of(image) is None for image in images)


def as_organs(segments: list[Node]) -> list[Organ]:
    """A model's segment keeps its label value. Any other whose value is taken gets a free one."""
    if not 0 < len(segments) <= 255:
        raise PHNetError(f"There are {len(segments)} segments. A file takes 1 to 255.")
    names = (" ".join(segment.GetName().split()) or "Segment" for segment in segments)
    wishes = [segment.GetLabelValue() for segment in segments]
    first = sorted(range(len(segments)), key=lambda n: not segments[n].HasTag(MODEL_TAG))
    owners = {wishes[n]: n for n in reversed(first) if 1 <= wishes[n] <= 255}
    free = (value for value in range(1, 256) if value not in owners)
    organs = []
    for n, (segment, name) in enumerate(zip(segments, distinct(names, 200), strict=True)):
        r, g, b = (round(255 * part) for part in segment.GetColor())
        label = wishes[n] if owners.get(wishes[n]) == n else next(free)
        organ = Organ(label, name, (r, g, b))
        organ = organ.with_terminology(notes.tag(segment, "TerminologyEntry"))
        organ.check_side()
        organs.append(organ)
    return organs


def not_found(node: Node) -> list[Organ]:
    """The organs that the model looked for, and that have no segment."""
    taken = {name for key, segment in by_id(node).items() for name in (key, segment.GetName())}
    return [organ for organ in notes.organs_sought(node) if organ.name not in taken]


def id_of(node: Node, name: str) -> str:
    """A segment keeps its ID when it is renamed, so the name that is shown comes first."""
    return str(node.GetSegmentation().GetSegmentIdBySegmentName(name) or name)


def get_or_add(node: Node, name: str) -> tuple[str, Node]:
    """A segment and its ID, by its ID or name. An organ that was not found gets an empty one."""
    segmentation = node.GetSegmentation()
    for organ in not_found(node):
        if organ.name == name:
            segmentation.AddSegment(segment := scene.new_segment(organ), name)
            if node.GetAttribute(CUT_TAG):  # it may well lie outside the region
                segment.SetTag(CUT_TAG, "1")
    key = name if segmentation.GetSegment(name) else segmentation.GetSegmentIdBySegmentName(name)
    if not key:
        raise PHNetError(f"{node.GetName()} has no segment {name}.")
    return key, segmentation.GetSegment(key)
