"""Segments in 3D. Slicer would make all surfaces in one go; here each is a short step."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import slicer
import vtk

from phnet.volume.labels import mask_of
from PHNetSegmentLib.nodes import (
    LABELMAP,
    SURFACE,
    Node,
    fill,
    is_present,
    oriented_image,
    voxels_of,
)

_MOST_VOXELS = 750_000  # a larger organ is thinned out, or its surface would stall the window


def choose_the_fast_method(segmentation: Node) -> None:
    segmentation.SetConversionParameter("Conversion method", "1")  # surface nets
    segmentation.SetConversionParameter("SurfaceNets smoothing", "1")


def exist(node: Node) -> bool:
    return bool(node.GetSegmentation().ContainsRepresentation(SURFACE))


def are_visible(node: Node) -> bool:
    display = node.GetDisplayNode()
    return exist(node) and bool(display and display.GetVisibility3D())


@contextmanager
def kept(node: Node) -> Iterator[None]:
    """Slicer drops every surface when a label map changes. Put them back."""
    segmentation = node.GetSegmentation()
    segments = map(segmentation.GetSegment, segmentation.GetSegmentIDs())
    before = [(segment, segment.GetRepresentation(SURFACE)) for segment in segments]
    try:
        yield
    finally:
        for segment, surface in before:
            if surface:
                segment.AddRepresentation(SURFACE, surface)
        if exist(node):
            segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)


class Surfaces:
    """The surfaces that are yet to be made."""

    def __init__(self) -> None:
        self.due: list[tuple[Node, str]] = []

    def show(self, node: Node, shown: bool) -> None:
        segmentation = node.GetSegmentation()
        node.CreateDefaultDisplayNodes()
        node.GetDisplayNode().SetVisibility3D(shown)
        if segmentation.GetSourceRepresentationName() != LABELMAP:
            node.CreateClosedSurfaceRepresentation()
        elif not shown:
            node.RemoveClosedSurfaceRepresentation()
        elif not exist(node):
            with slicer.util.NodeModify(node):
                for key in segmentation.GetSegmentIDs():
                    segmentation.GetSegment(key).AddRepresentation(SURFACE, vtk.vtkPolyData())
                segmentation.InvokeEvent(segmentation.ContainedRepresentationNamesModified)
            self.renew(node, segmentation.GetSegmentIDs())

    def renew(self, node: Node, ids: Iterable[str]) -> None:
        if exist(node):
            self.due += [(node, key) for key in ids if (node, key) not in self.due]

    def make_one(self) -> None:
        node, key = self.due.pop(0)
        segmentation = node.GetSegmentation()
        if is_present(node) and exist(node) and (segment := segmentation.GetSegment(key)):
            segment.GetRepresentation(SURFACE).ShallowCopy(_surface(segment, segmentation))
            segmentation.InvokeEvent(segmentation.RepresentationModified, key)


def _surface(segment: Node, segmentation: Node) -> Node:
    """By Slicer's own converter and the segmentation's settings, from the segment's box alone."""
    layer = voxels_of(segment.GetRepresentation(LABELMAP))
    if not layer or not (coarse := mask_of(layer, [segment.GetLabelValue()], margin=1)):
        return vtk.vtkPolyData()
    while coarse.voxels.size > _MOST_VOXELS:
        finest = coarse.grid.spacing_mm.argmin()
        coarse = coarse.cropped(tuple(slice(None, None, 1 + (a == finest)) for a in range(3)))
    alone, scratch = slicer.vtkSegment(), slicer.vtkSegmentation()
    image = fill(oriented_image(coarse.grid), coarse.voxels.view(np.uint8))
    alone.AddRepresentation(LABELMAP, image)
    scratch.CopyConversionParameters(segmentation)
    scratch.AddSegment(alone, "alone")
    scratch.CreateRepresentation(SURFACE)
    return alone.GetRepresentation(SURFACE)
