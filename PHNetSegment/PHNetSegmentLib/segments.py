"""A segmentation node's segments, as they are now, for the engine's writers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.io.export import Method, distinct
from phnet.organs import MODEL_TAG, Organ, side_in
from phnet.volume import Grid, Segmentation
from PHNetSegmentLib import scene, volumes
from PHNetSegmentLib.nodes import Node, grid_of


def layers_of(
    node: Node, volume_node: Node, grid: Grid
) -> tuple[list[Segmentation], dict[str, Method]]:
    """The segments on the volume's evened `grid`, in as few layers as their overlaps allow."""
    segmentation = node.GetSegmentation()
    ids = list(segmentation.GetSegmentIDs())
    if not 0 < len(ids) <= 255:
        raise PHNetError(f"{node.GetName()} has {len(ids)} segments. An export takes 1 to 255.")
    if not node.CreateBinaryLabelmapRepresentation():
        raise PHNetError(f"{node.GetName()} cannot be turned into a label map.")
    if scene.source_volume(node) is not volume_node and not _has_grid(segmentation, grid):
        raise PHNetError(f"{node.GetName()} was not made on the scan {volume_node.GetName()}.")
    segments = {key: segmentation.GetSegment(key) for key in ids}
    organs = dict(zip(ids, _organs(list(segments.values())), strict=True))
    layers: list[Segmentation] = []
    for index in range(segmentation.GetNumberOfLayers("Binary labelmap")):
        own = list(segmentation.GetSegmentIDsForLayer(index, "Binary labelmap"))
        labels = np.array([0, *(organs[key].label for key in own)], np.uint8)
        voxels = labels[_numbered(node, own, volume_node, grid)]
        _merge(layers, Segmentation(voxels, grid.ijk_to_ras, tuple(organs[key] for key in own)))
    methods: dict[str, Method] = {  # a model's segment may have been corrected since
        organs[key].name: "SEMIAUTOMATIC" if segment.HasTag(MODEL_TAG) else "MANUAL"
        for key, segment in segments.items()
    }
    return layers, methods


def _has_grid(segmentation: Node, grid: Grid) -> bool:
    segmentation.GetSegmentIDs(ids := vtk.vtkStringArray())
    geometry = segmentation.DetermineCommonLabelmapGeometry(
        segmentation.EXTENT_REFERENCE_GEOMETRY, ids
    )
    image = slicer.vtkOrientedImageData()
    if not slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, image, False):
        return False
    return any(grid_of(image).covers_the_same(one) for one in (grid, grid.unsheared()))


def _organs(segments: list[Node]) -> list[Organ]:
    """A model's segment keeps its label value. Any other whose value is taken gets a free one."""
    names = (" ".join(segment.GetName().split()) or "Segment" for segment in segments)
    wishes = [segment.GetLabelValue() for segment in segments]
    first = sorted(range(len(segments)), key=lambda n: not segments[n].HasTag(MODEL_TAG))
    owners = {wishes[n]: n for n in reversed(first) if 1 <= wishes[n] <= 255}
    free = (value for value in range(1, 256) if value not in owners)
    organs = []
    for n, (segment, name) in enumerate(zip(segments, distinct(names, 200), strict=True)):
        segment.GetTag("TerminologyEntry", tag := vtk.reference(""))
        r, g, b = (round(255 * part) for part in segment.GetColor())
        label = wishes[n] if owners.get(wishes[n]) == n else next(free)
        organ = Organ(label, name, (r, g, b)).with_terminology(str(tag))
        if organ.side and side_in(name) not in (None, organ.side):
            raise PHNetError(f"The terminology of {name} says {organ.side}. Make the two agree.")
        organs.append(organ)
    return organs


def _numbered(node: Node, ids: list[str], volume_node: Node, grid: Grid) -> NDArray[np.integer]:
    """The segments as 1, 2, ... on `grid`, through any transforms between the two nodes."""
    transform, extent_only = volumes.users_transform(volume_node), vtk.vtkImageData()
    extent_only.SetDimensions(grid.shape[::-1])
    reference, scratch = made = [
        slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode") for _ in range(2)
    ]
    for each in made:
        each.SetAndObserveTransformNodeID(transform.GetID() if transform else None)
    reference.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(grid.ijk_to_ras))
    reference.SetAndObserveImageData(extent_only)
    try:
        logic = slicer.vtkSlicerSegmentationsModuleLogic
        extent = slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY
        if not logic.ExportSegmentsToLabelmapNode(node, ids, scratch, reference, extent):
            raise PHNetError(f"Slicer could not put {node.GetName()} on the scan's grid.")
        return slicer.util.arrayFromVolume(scratch)
    finally:
        display = scratch.GetDisplayNode()
        colours = display.GetColorNode() if display else None
        for each in (display, colours, *made):
            if each and not each.GetSingletonTag():
                slicer.mrmlScene.RemoveNode(each)


def _merge(layers: list[Segmentation], new: Segmentation) -> None:
    for n, layer in enumerate(layers):
        if not np.logical_and(layer.voxels, new.voxels).any():
            voxels = layer.voxels | new.voxels
            layers[n] = replace(layer, voxels=voxels, organs=layer.organs + new.organs)
            return
    layers.append(new)
