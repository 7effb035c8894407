"""A volume node as the engine takes it."""

from __future__ import annotations

import itertools

import numpy as np
import slicer
import vtk

from phnet.errors import PHNetError
from phnet.io.limits import check_extent, check_size
from phnet.volume import Grid, Volume
from phnet.volume.stack import Stack
from PHNetSegmentLib.scene import Node

_RIGID_MM = 0.1  # how far a slice may bend, and still count as only moved


def as_shown(node: Node) -> tuple[Volume, Stack]:
    """A view of the node's voxels, placed under all of its transforms."""
    to_world = vtk.vtkGeneralTransform()
    if parent := node.GetParentTransformNode():
        parent.GetTransformToWorld(to_world)
    return _placed(node, to_world if parent else None)


def as_acquired(node: Node) -> tuple[Volume, Stack]:
    """Placed as in its own files: under an acquisition transform, and under no other."""
    parent = node.GetParentTransformNode()
    acquired = parent and "acquisition transform" in parent.GetName()
    return _placed(node, parent.GetTransformToParent() if acquired else None)


def dicom_files(node: Node) -> list[str]:
    """The files that the node was loaded from, by Slicer's DICOM database."""
    instances = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    paths = [slicer.dicomDatabase.fileForInstance(uid) for uid in dict.fromkeys(instances)]
    if not paths or not all(paths):
        raise PHNetError(
            "A DICOM export needs a scan that was loaded from Slicer's DICOM database."
        )
    return paths


def _placed(node: Node, transform: Node | None) -> tuple[Volume, Stack]:
    image = node.GetImageData()
    if image is None or not image.GetNumberOfPoints():
        raise PHNetError(f"{node.GetName()} holds no voxels.")
    matrix = vtk.vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    grid = Grid(image.GetDimensions()[::-1], slicer.util.arrayFromVTKMatrix(matrix))
    try:
        check_size(grid.shape[::-1], image.GetNumberOfScalarComponents(), image.GetScalarSize())
        stack = (
            _fitted(grid, transform)
            if transform
            else Stack(grid, np.arange(grid.shape[0], dtype=float))
        )
        check_extent(stack.grid)
    except ValueError as error:
        raise PHNetError(f"Cannot use {node.GetName()}: {error}.") from error
    return Volume(slicer.util.arrayFromVolume(node), stack.grid.ijk_to_ras), stack


def _fitted(grid: Grid, transform: Node) -> Stack:
    """Exact for a linear or an acquisition transform. For a warp, the nearest linear one."""
    depth, *plane = grid.shape
    ij = np.array(list(itertools.product(*(np.linspace(0, n - 1, 3) for n in reversed(plane)))))
    moved = np.array(
        [
            [transform.TransformPoint((grid.ijk_to_ras @ (i, j, k, 1))[:3]) for i, j in ij]
            for k in range(depth)
        ]
    )
    i_and_j = np.linalg.lstsq(ij - ij.mean(axis=0), moved.mean(axis=0), rcond=None)[0].T
    each_points_origin = moved - ij @ i_and_j.T
    origins = each_points_origin.mean(axis=1)
    if np.ptp(each_points_origin, axis=1).max() > _RIGID_MM:
        step, first = np.polyfit(np.arange(depth), origins, 1)
        origins = first + np.outer(np.arange(depth), step)
    stack = Stack.at(grid.shape, i_and_j, origins)
    if not (np.diff(stack.places) > 0).all():
        raise ValueError("under its transform, some slices are doubled or out of order")
    return stack
