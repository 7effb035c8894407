"""A Slicer to test in: the real MRML core, and real Qt widgets behind a stand-in for PythonQt.

`install()` adds what `slicer-core` lacks. Each name that it offers is one that Slicer 5.10 has.
"""

import os
import sys
from types import SimpleNamespace

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")

import numpy as np
import pydicom
import slicer
import slicer.util
import vtk
from vtk.util.numpy_support import numpy_to_vtk

logics, dicom_files = {}, {}


def install():
    if logics:
        return
    from host import pythonqt, scripted_module, widgets

    slicer.mrmlScene = slicer.vtkMRMLScene()
    application = logics["Application"] = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(slicer.mrmlScene)
    for module, kind in {
        "Colors": slicer.vtkMRMLColorLogic,
        "Volumes": slicer.vtkSlicerVolumesLogic,
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    }.items():
        logic = logics[module] = kind()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        application.SetModuleLogic(module, logic)
    slicer.app = SimpleNamespace(applicationName="Slicer", testingEnabled=lambda: True)
    slicer.dicomDatabase = SimpleNamespace(fileForInstance=lambda uid: dicom_files.get(uid, ""))
    sys.modules["qt"] = pythonqt.module([widgets.qMRMLNodeComboBox])
    sys.modules["slicer.ScriptedLoadableModule"] = scripted_module


def load_volume(path):
    """Read a file with Slicer's own reader, and make it the active volume, as Add Data does."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", path.name.split(".")[0])
    storage = slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(str(path))
    storage.SetSingleFile(True)
    assert storage.ReadData(node), f"Slicer cannot read {path}"
    node.CreateDefaultDisplayNodes()
    logics["Application"].GetSelectionNode().SetActiveVolumeID(node.GetID())
    return node


def load_segmentation(path):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path))
    assert storage.ReadData(node), f"Slicer cannot read {path}"
    return node


def segment_mask(node, name, volume_node):
    """A segment's voxels on a volume's grid, by Slicer's own resampling through the transforms."""
    exported = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    exported.SetAndObserveTransformNodeID(volume_node.GetTransformNodeID())
    assert logics["Segmentations"].ExportSegmentsToLabelmapNode(node, [name], exported, volume_node)
    mask = slicer.util.arrayFromVolume(exported) > 0
    for made in (exported.GetDisplayNode().GetColorNode(), exported.GetDisplayNode(), exported):
        slicer.mrmlScene.RemoveNode(made)
    return mask


def open_panel():
    """Make the module's panel and enter it, as choosing the module does."""
    import PHNetSegment
    from host import pythonqt

    panel = PHNetSegment.PHNetSegmentWidget(pythonqt.panel_frame())
    panel.setup()
    panel.parent.show()
    panel.enter()
    return panel


def load_dicom(folder):
    """As Slicer's DICOM module does: an upright stack, and a grid transform if that is not true."""
    images = {path: pydicom.dcmread(path) for path in folder.iterdir()}
    first = next(iter(images.values()))
    axes = np.reshape(first.ImageOrientationPatient, (2, 3)) * (-1, -1, 1)
    normal = np.cross(*axes)
    origins = {p: np.multiply(i.ImagePositionPatient, (-1, -1, 1)) for p, i in images.items()}
    paths = sorted(images, key=lambda path: origins[path] @ normal)
    true = np.array([origins[path] for path in paths])
    gap = (true[-1] - true[0]) @ normal / (len(paths) - 1)

    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "2: venous")
    stored = np.stack([images[path].pixel_array for path in paths]).astype(np.int16)
    slicer.util.updateVolumeFromArray(node, stored + int(first.RescaleIntercept))
    node.SetIJKToRASDirections(np.column_stack([*axes, normal]))
    node.SetSpacing(first.PixelSpacing[1], first.PixelSpacing[0], gap)
    node.SetOrigin(true[0])
    node.CreateDefaultDisplayNodes()
    node.SetAttribute("DICOM.instanceUIDs", " ".join(images[p].SOPInstanceUID for p in paths))
    dicom_files.update({image.SOPInstanceUID: str(path) for path, image in images.items()})
    logics["Application"].GetSelectionNode().SetActiveVolumeID(node.GetID())
    shifts = true - true[0] - np.outer(range(len(paths)), gap * normal)
    if np.abs(shifts).max() > 0.01:
        _add_acquisition_transform(node, shifts)
    return node


def _add_acquisition_transform(node, shifts):
    field, directions = vtk.vtkImageData(), vtk.vtkMatrix4x4()
    field.SetDimensions(2, 2, len(shifts))
    field.SetOrigin(node.GetOrigin())
    field.SetSpacing(np.multiply(node.GetSpacing(), (*node.GetImageData().GetDimensions()[:2], 1)))
    field.GetPointData().SetScalars(numpy_to_vtk(np.repeat(shifts, 4, axis=0), deep=True))
    node.GetIJKToRASDirectionMatrix(directions)
    warp = slicer.vtkOrientedGridTransform()
    warp.SetGridDirectionMatrix(directions)
    warp.SetDisplacementGridData(field)
    name = f"{node.GetName()} acquisition transform"
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode", name)
    transform.SetAndObserveTransformToParent(warp)
    node.SetAndObserveTransformNodeID(transform.GetID())
