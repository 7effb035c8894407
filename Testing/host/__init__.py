"""A Slicer to test in: the real MRML core, and real Qt widgets behind a stand-in for PythonQt.

`install()` adds what `slicer-core` lacks. Each name that it offers is one that Slicer 5.10 has.
"""

import os
import sys
from types import SimpleNamespace

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("VTK_DEFAULT_OPENGL_WINDOW", "vtkOSOpenGLRenderWindow")

import slicer
import slicer.util

logics = {}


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
    slicer.mrmlScene.RemoveNode(exported)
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
