"""A volume node as the engine takes it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
import slicer
import vtk

from phnet.errors import PHNetError
from phnet.io.limits import check_extent, check_size
from phnet.volume import Float3, Grid, Volume
from phnet.volume.grid import Matrix
from phnet.volume.stack import Stack
from PHNetSegmentLib.nodes import Node


def as_acquired(node: Node) -> tuple[Volume, Stack]:
    """A view of the node's voxels, placed as in its own files: under any acquisition transform."""
    image = node.GetImageData()
    if image is None or not image.GetNumberOfPoints():
        raise PHNetError(f"{node.GetName()} holds no voxels.")
    node.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
    grid = Grid(image.GetDimensions()[::-1], slicer.util.arrayFromVTKMatrix(matrix))
    try:
        check_size(grid.shape[::-1], image.GetNumberOfScalarComponents(), image.GetScalarSize())
        stack = Stack(grid, np.arange(grid.shape[0], dtype=float))
        if acquisition := _acquisition_transform(node):
            stack = _slices_moved(grid, acquisition.GetTransformToParent())
        check_extent(stack.grid)
    except ValueError as error:
        raise PHNetError(f"Cannot use {node.GetName()}: {error}.") from error
    return Volume(slicer.util.arrayFromVolume(node), stack.grid.ijk_to_ras), stack


def as_shown(node: Node) -> tuple[Volume, Stack]:
    """Placed under the user's transforms too: exactly if they are linear, else as nearly."""
    scan, stack = as_acquired(node)
    if (transform := users_transform(node)) is None:
        return scan, stack
    outwards = between(transform, None)
    along = (np.linspace(0, size - 1, 5) for size in reversed(stack.grid.shape))
    ijk = np.array(list(itertools.product(*along, [1])))
    world = [outwards.TransformPoint(ras[:3]) for ras in ijk @ scan.ijk_to_ras.T]
    scan = Volume(scan.voxels, np.vstack([np.linalg.lstsq(ijk, world, None)[0].T, [0, 0, 0, 1]]))
    return scan, Stack(scan.grid, stack.places)


def upright_grid(node: Node) -> Grid:
    """Where a scan's segments lie: on its own grid, at an even gap and without any shear."""
    return as_acquired(node)[1].even_grid.unsheared()


def to_shown(node: Node) -> Matrix:
    """From the scan's own coordinates to those of `as_shown`."""
    return as_shown(node)[0].ijk_to_ras @ np.linalg.inv(as_acquired(node)[0].ijk_to_ras)


def from_world(node: Node, ras: Sequence[float]) -> Float3:
    """A place in the views, in the scan's own coordinates."""
    return between(None, users_transform(node)).TransformPoint(ras)


def to_world(node: Node, ras: Sequence[float]) -> Float3:
    return between(users_transform(node), None).TransformPoint(ras)


def between(source: Node | None, target: Node | None) -> Node:
    """From under one transform node to under another. None is the world."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return transform


def stamp(node: Node) -> tuple[object, ...]:
    """Equal for as long as the voxels and their own places are. VTK never repeats a time."""
    stack = as_acquired(node)[1]
    return node.GetImageData().GetMTime(), stack.grid.ijk_to_ras.tobytes(), stack.places.tobytes()


def users_transform(node: Node) -> Node | None:
    """The transform that the node is under, apart from any acquisition transform."""
    return (_acquisition_transform(node) or node).GetParentTransformNode()


def dicom_files(node: Node) -> list[str]:
    """The files that the node was loaded from, by Slicer's DICOM database."""
    paths = [slicer.dicomDatabase.fileForInstance(uid) for uid in dict.fromkeys(_instances(node))]
    if not paths or not all(paths):
        raise PHNetError("A DICOM export needs a scan that came from Slicer's DICOM database.")
    return paths


def patient(node: Node) -> tuple[str, str]:
    """The patient's ID and name, if the scan came from Slicer's DICOM database."""
    if not (instances := _instances(node)):
        return "", ""
    value = slicer.dicomDatabase.instanceValue
    return value(instances[0], "0010,0020").strip(), value(instances[0], "0010,0010").strip()


def _instances(node: Node) -> list[str]:
    return (node.GetAttribute("DICOM.instanceUIDs") or "").split()


def _acquisition_transform(node: Node) -> Node | None:
    """How Slicer's DICOM loader describes tilted or uneven slices. Only its name marks it."""
    parent = node.GetParentTransformNode()
    return parent if parent and "acquisition transform" in parent.GetName() else None


def _slices_moved(grid: Grid, transform: Node) -> Stack:
    firsts = ((grid.ijk_to_ras @ (0, 0, k, 1))[:3] for k in range(grid.shape[0]))
    origins = np.array([transform.TransformPoint(first) for first in firsts])
    stack = Stack.at(grid.shape, grid.ijk_to_ras[:3, :2], origins)
    if not (np.diff(stack.places) > 0).all():
        raise ValueError("some of its slices are doubled or out of order")
    return stack
