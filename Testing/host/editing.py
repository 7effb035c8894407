"""Editing segments by the calls that the Segment Editor's effects end in."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import numpy_to_vtk

Logic = slicer.vtkSlicerSegmentationsModuleLogic


def labelmap_of(volume, where):
    voxels = np.zeros(slicer.util.arrayFromVolume(volume).shape, np.uint8)
    voxels[where] = 1
    labelmap, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    labelmap.SetImageToWorldMatrix(matrix)
    labelmap.SetDimensions(voxels.shape[::-1])
    labelmap.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel(), deep=True))
    return labelmap, voxels > 0


def add_own_segment(node, volume, name, where):
    """In a layer of its own, so that it may overlap others."""
    labelmap, mask = labelmap_of(volume, where)
    own = slicer.vtkSegment()
    own.SetName(name)
    own.AddRepresentation("Binary labelmap", labelmap)
    node.GetSegmentation().AddSegment(own, name)
    return mask


def paint(node, volume, name, where):
    """Over the other segments of its layer."""
    _modify(node, name, labelmap_of(volume, where)[0], Logic.MODE_MERGE_MASK)


def erase(node, volume, name, where):
    labelmap = labelmap_of(volume, ~labelmap_of(volume, where)[1])[0]
    _modify(node, name, labelmap, Logic.MODE_MERGE_MIN)


def _modify(node, name, labelmap, mode):
    others, extent = list(node.GetSegmentation().GetSegmentIDs()), labelmap.GetExtent()
    assert Logic.SetBinaryLabelmapToSegment(labelmap, node, name, mode, extent, False, others)
