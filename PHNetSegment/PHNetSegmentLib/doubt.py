"""Where the model is least sure: an overlay, and places to visit."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import slicer

from phnet.volume import Volume
from PHNetSegmentLib import notes, scene, segments, views, volumes
from PHNetSegmentLib.nodes import Node

_ROLE = "PHNetSegment.Doubt"  # a segmentation's reference to its overlay, and that one's mark
_COLOURS = "PHNetSegment doubt"
_FAINTEST = 96  # of 255: below it, every organ's whole outline would glow


def add_overlay(node: Node, doubt: Volume, volume_node: Node) -> None:
    """As a label map, so that no list offers it as a scan and a fused PET keeps its layer."""
    name = f"{node.GetName()} doubt"
    overlay = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode", name)
    overlay.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(doubt.ijk_to_ras))
    slicer.util.updateVolumeFromArray(overlay, doubt.voxels)
    overlay.CreateDefaultDisplayNodes()
    overlay.GetDisplayNode().SetAndObserveColorNodeID(_colours().GetID())
    scene.put_with(volume_node, overlay)
    overlay.SetAttribute(_ROLE, "1")
    node.SetNodeReferenceID(_ROLE, overlay.GetID())


def overlay_of(node: Node) -> Node | None:
    return node.GetNodeReference(_ROLE)


def is_shown(node: Node) -> bool:
    overlay = overlay_of(node)
    return overlay is not None and any(
        v.GetLabelVolumeID() == overlay.GetID() for v in views.layers()
    )


def show(node: Node | None) -> None:
    """Show a segmentation's overlay, or with None hide whichever is shown."""
    overlay = node and overlay_of(node)
    maps = slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode")
    ours = {one.GetID() for one in maps if one.GetAttribute(_ROLE)}
    for view in views.layers():
        if overlay or view.GetLabelVolumeID() in ours:
            view.SetLabelVolumeID(overlay.GetID() if overlay else None)


def remove_orphans() -> None:
    """An overlay goes with its segmentation."""
    used = set(map(overlay_of, scene.segmentations()))
    for node in slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode"):
        if node.GetAttribute(_ROLE) and node not in used:
            slicer.mrmlScene.RemoveNode(node)


def note_places(node: Node, places: Iterable[Sequence[Any]], volume_node: Node) -> None:
    """Each is an organ, R, A and S. As indices they stay true when a transform is hardened."""
    to_ijk = np.linalg.inv(volumes.as_acquired(volume_node)[0].ijk_to_ras)[:3]
    notes.note_places(node, ((o, (to_ijk @ (*ras, 1)).round(2).tolist()) for o, *ras in places))


def places_left(node: Node) -> int:
    done = _done(node)
    return sum(organ not in done for organ, _ in notes.doubtful_places(node))


def visit_next(node: Node) -> str | None:
    """Centre the views on the worst place that is neither seen nor done, and give its organ."""
    places, done = notes.doubtful_places(node), _done(node)
    volume_node = scene.source_volume(node)
    place = next((place for place in places if place[0] not in done), None)
    if place is None or volume_node is None:
        return None
    notes.note_places(node, (other for other in places if other is not place))
    views.show_volume(volume_node)
    ras = volumes.as_acquired(volume_node)[0].ijk_to_ras @ (*place[1], 1)
    views.centre_views(volumes.to_world(volume_node, ras[:3].tolist()))
    return place[0]


def _done(node: Node) -> set[str]:
    return {key for key, segment in segments.by_id(node).items() if notes.is_done(segment)}


def _colours() -> Node:
    if table := slicer.mrmlScene.GetFirstNode(_COLOURS, "vtkMRMLColorTableNode"):
        return table
    table = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLColorTableNode", _COLOURS)
    with slicer.util.NodeModify(table):
        table.SetHideFromEditors(False)  # or it would not be saved with the scene
        table.SetTypeToUser()
        table.SetNumberOfColors(256)
        for value in range(256):
            strength = max(value - _FAINTEST, 0) / (255 - _FAINTEST)
            table.SetColor(value, f"doubt {value / 255:.0%}", 1, 1 - strength, 0.1, 0.8 * strength)
    return table
