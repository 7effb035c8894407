"""Between the engine's grids and MRML's images."""

from __future__ import annotations

from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from vtk.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from phnet.volume import Box, Grid, Volume

Node = Any  # MRML's classes come without type information
LABELMAP, SURFACE = "Binary labelmap", "Closed surface"  # a segment's representations


def oriented_image(grid: Grid, box: Box | None = None) -> Node:
    """An image without voxels, on a box of a grid's indices or on all of them."""
    image = slicer.vtkOrientedImageData()
    image.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(grid.ijk_to_ras))
    box = box or tuple(slice(0, size) for size in grid.shape)
    image.SetExtent([end for part in reversed(box) for end in (part.start, part.stop - 1)])
    return image


def grid_of(image: Node) -> Grid:
    image.GetImageToWorldMatrix(matrix := vtk.vtkMatrix4x4())
    whole = Grid((1, 1, 1), slicer.util.arrayFromVTKMatrix(matrix))
    steps = [[1, 0, 0], [0, 1, 0], [0, 0, 1]]
    return whole.derived(image.GetDimensions()[::-1], steps, image.GetExtent()[4::-2])


def voxels_of(image: Node) -> Volume | None:
    """A view of an oriented image's voxels, if it has any."""
    if not (image and image.GetNumberOfPoints() and image.GetPointData().GetScalars()):
        return None
    grid = grid_of(image)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(grid.shape)
    return Volume(voxels, grid.ijk_to_ras)


def fill(image: Node, voxels: NDArray[Any]) -> Node:
    """Give an image a copy of voxels that fit its extent."""
    image.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    return image


def ras_bounds(node: Node) -> NDArray[np.float64]:
    """The box around a node in the world: rows for R, A and S, each from low to high."""
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2))


def is_present(node: Node | None) -> bool:
    return node is not None and bool(slicer.mrmlScene.IsNodePresent(node))
