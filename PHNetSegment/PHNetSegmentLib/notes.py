"""What the module notes on a segmentation and its segments. Saved scenes hold these notes.

Later releases must read them, so each is plain JSON, and one that cannot be read counts as absent.
Clicks are RAS millimetres in the scan's own coordinates, and doubtful places its voxels' indices.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import slicer
import vtk

from phnet.correction import Click
from phnet.organs import Organ
from phnet.schema import parse
from phnet.volume import Float3
from PHNetSegmentLib.nodes import Node

T = TypeVar("T")

_ORGANS = "PHNetSegment.Organs"  # of the node: [[label, name, [r, g, b], terminology], ...]
_PLACES = "PHNetSegment.DoubtfulPlaces"  # of the node: [[organ, i, j, k], ...], the next one first
_SAVED = "PHNetSegment.SavedOrgans"  # of the node: the names in its last training case
_CLICKS = "PHNetSegment.Clicks"  # of a segment: [[r, a, s, add], ...]


def organs_sought(node: Node) -> list[Organ]:
    """All that the model looked for, found or not."""
    kind = tuple[tuple[int, str, tuple[int, int, int], str], ...]
    return _read(
        node.GetAttribute(_ORGANS),
        lambda rows: [Organ(*r[:3]).with_terminology(r[3]) for r in parse(kind, rows, _ORGANS)],
    )


def note_organs(node: Node, organs: Iterable[Organ]) -> None:
    rows = [[o.label, o.name, o.colour, o.terminology or ""] for o in organs]
    node.SetAttribute(_ORGANS, json.dumps(rows))


def doubtful_places(node: Node) -> list[tuple[str, Float3]]:
    kind = tuple[tuple[str, float, float, float], ...]
    return _read(
        node.GetAttribute(_PLACES), lambda rows: [(r[0], r[1:]) for r in parse(kind, rows, _PLACES)]
    )


def note_places(node: Node, places: Iterable[tuple[str, Sequence[float]]]) -> None:
    node.SetAttribute(_PLACES, json.dumps([[organ, *ijk] for organ, ijk in places]))


def saved_organs(node: Node) -> list[str]:
    return _read(node.GetAttribute(_SAVED), lambda names: [*parse(tuple[str, ...], names, _SAVED)])


def note_saved(node: Node, names: Iterable[str]) -> None:
    node.SetAttribute(_SAVED, json.dumps(list(names)))


def clicks(segment: Node) -> list[Click]:
    kind = tuple[tuple[float, float, float, bool], ...]
    return _read(
        tag(segment, _CLICKS), lambda rows: [Click(r[:3], r[3]) for r in parse(kind, rows, _CLICKS)]
    )


def note_clicks(segment: Node, held: Iterable[Click]) -> None:
    rows = [[*(round(mm, 4) for mm in click.ras), click.add] for click in held]
    segment.SetTag(_CLICKS, json.dumps(rows))


def is_done(segment: Node) -> bool:
    """Done is Slicer's own status "Completed", which the Segment Editor shows too."""
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    return bool(logic.GetSegmentStatus(segment) == logic.Completed)


def note_done(segment: Node, done: bool) -> None:
    logic = slicer.vtkSlicerSegmentationsModuleLogic
    logic.SetSegmentStatus(segment, logic.Completed if done else logic.InProgress)


def tag(segment: Node, name: str) -> str:
    segment.GetTag(name, value := vtk.reference(""))
    return str(value)


def _read(text: str | None, build: Callable[[object], list[T]]) -> list[T]:
    try:
        return build(json.loads(text or "[]"))
    except ValueError:
        return []
