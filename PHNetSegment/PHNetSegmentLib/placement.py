"""Where a segmentation node lies on its scan, and whether it does."""

from __future__ import annotations

import numpy as np
import slicer
import vtk

from phnet.errors import PHNetError
from phnet.organs import MODEL_TAG
from phnet.volume import Grid, Volume
from phnet.volume.grid import Matrix
from PHNetSegmentLib import scene, volumes
from PHNetSegmentLib.nodes import Node, grid_of, oriented_image, voxels_of


def to_scan(node: Node, volume_node: Node) -> Matrix | None:
    """From a node's coordinates to a scan's own, unless a warp lies between them."""
    between = _towards_scan(node, volume_node)
    if not slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(between, one := vtk.vtkTransform()):
        return None
    return slicer.util.arrayFromVTKMatrix(one.GetMatrix())


def placed(image: Node, node: Node, volume_node: Node) -> Volume | None:
    """One of a node's label maps in the scan's own coordinates, if it has voxels."""
    if (layer := voxels_of(image)) is None:
        return None
    if (matrix := to_scan(node, volume_node)) is not None:
        return Volume(layer.voxels, matrix @ layer.ijk_to_ras)
    reference = oriented_image(volumes.upright_grid(volume_node))
    warp = _towards_scan(node, volume_node)
    slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
        image, reference, warped := slicer.vtkOrientedImageData(), False, False, warp
    )
    return voxels_of(warped)


def check_made_on(node: Node, volume_node: Node) -> None:
    """Raise unless the node knows this scan as its own, or has its grid."""
    if not node.CreateBinaryLabelmapRepresentation():
        raise PHNetError(f"{node.GetName()} cannot be turned into a label map.")
    grid = volumes.as_acquired(volume_node)[1].even_grid
    if scene.source_volume(node) is not volume_node and not _has_grid(node.GetSegmentation(), grid):
        raise PHNetError(f"{node.GetName()} was not made on the scan {volume_node.GetName()}.")


def check_in_place(node: Node, volume_node: Node) -> None:
    """Raise if a model's result and its scan have been moved apart."""
    if not node.GetAttribute(MODEL_TAG):
        return
    converter, image = slicer.vtkSegmentationConverter, slicer.vtkOrientedImageData()
    name = converter.GetReferenceImageGeometryParameterName()
    converter.DeserializeImageGeometry(
        node.GetSegmentation().GetConversionParameter(name), image, False
    )
    ours, scans = grid_of(image), volumes.upright_grid(volume_node)
    if (matrix := to_scan(node, volume_node)) is not None:
        grids = Grid(ours.shape, matrix @ ours.ijk_to_ras), scans
        here, there = (np.sort(grid.corners_in(scans), axis=0) for grid in grids)
        if np.allclose(here, there, atol=1):
            return
    raise PHNetError(
        f"{node.GetName()} no longer lies on its scan. Put both under the same transform."
    )


def _has_grid(segmentation: Node, grid: Grid) -> bool:
    segmentation.GetSegmentIDs(ids := vtk.vtkStringArray())
    geometry = segmentation.DetermineCommonLabelmapGeometry(
        segmentation.EXTENT_REFERENCE_GEOMETRY, ids
    )
    image = slicer.vtkOrientedImageData()
    if not slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, image, False):
        return False
    return any(grid_of(image).covers_the_same(one) for one in (grid, grid.unsheared()))


def _towards_scan(node: Node, volume_node: Node) -> Node:
    return volumes.between(node.GetParentTransformNode(), volumes.users_transform(volume_node))
