"""Between the engine's grids and MRML's images."""

from __future__ import annotations

from typing import Any

import slicer
import vtk

from phnet.volume import Box, Grid

Node = Any  # MRML's classes come without type information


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
