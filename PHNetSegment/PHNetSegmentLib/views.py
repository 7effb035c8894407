"""What the slice views and the 3D views look at."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import slicer

from PHNetSegmentLib.nodes import Node, ras_bounds


def layers() -> list[Node]:
    """For each slice view, the node that says which volumes it shows."""
    return list(slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"))


def show_volume(volume_node: Node) -> None:
    for view in layers():
        view.SetBackgroundVolumeID(volume_node.GetID())


def is_in_view(volume_node: Node, name: str | None = None) -> bool:
    """Whether the slice view of that name shows a scan, or else any."""
    return any(
        volume_node.GetID() in (view.GetBackgroundVolumeID(), view.GetForegroundVolumeID())
        for view in layers()
        if name in (None, view.GetLayoutName())
    )


def bring_into_view(volume_node: Node) -> None:
    if not is_in_view(volume_node):
        show_volume(volume_node)


def show(node: Node, volume_node: Node) -> None:
    """Put the volume in the slice views, and bring those that miss the organs to their middle."""
    show_volume(volume_node)
    corners = np.array(list(itertools.product(*ras_bounds(node))))
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        slice_to_ras = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())
        heights = (corners - slice_to_ras[:3, 3]) @ slice_to_ras[:3, 2]
        if heights.min() > 0 or heights.max() < 0:
            view.JumpSliceByOffsetting(*corners.mean(axis=0))


def centre_views(world: Sequence[float]) -> None:
    for view in slicer.util.getNodesByClass("vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*world)
    for crosshair in slicer.util.getNodesByClass("vtkMRMLCrosshairNode"):
        crosshair.SetCrosshairRAS(*world)


def aim_3d_views(node: Node) -> None:
    """Move each camera sideways until it looks at the segments."""
    low, high = ras_bounds(node).T
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode") if all(low <= high) else ():
        shift = (low + high) / 2 - camera.GetFocalPoint()
        camera.SetPosition(*(camera.GetPosition() + shift))
        camera.SetFocalPoint(*(low + high) / 2)
        camera.ResetClippingRange()
