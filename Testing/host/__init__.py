"""A Slicer to test in: the real MRML core, and real Qt widgets behind a stand-in for PythonQt.

`install()` adds what `slicer-core` lacks. Each name that it offers is one that Slicer 5.10 has.
"""

import os
import sys
import zipfile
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
    from host.application import layout_manager, modules

    slicer.mrmlScene = slicer.vtkMRMLScene()
    application = logics["Application"] = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(slicer.mrmlScene)
    for module, kind in {
        "Colors": slicer.vtkMRMLColorLogic,
        "Volumes": slicer.vtkSlicerVolumesLogic,
        "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
        "Markups": slicer.vtkSlicerMarkupsLogic,
    }.items():
        logic = logics[module] = kind()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(slicer.mrmlScene)
        application.SetModuleLogic(module, logic)
    slicer.app = SimpleNamespace(
        applicationName="Slicer",
        connect=pythonqt.wrap(pythonqt.application).connect,
        disconnect=pythonqt.wrap(pythonqt.application).disconnect,
        testingEnabled=lambda: True,
        layoutManager=lambda: pythonqt.wrap(layout_manager),
    )
    slicer.dicomDatabase = SimpleNamespace(
        fileForInstance=lambda uid: dicom_files.get(uid, ""), instanceValue=_instance_value
    )
    slicer.qMRMLNodeComboBox = lambda: pythonqt.wrap(widgets.qMRMLNodeComboBox())
    slicer.util.selectModule, slicer.util.getModuleWidget = modules.select, modules.widgets.get
    sys.modules["qt"] = pythonqt.module([widgets.qMRMLNodeComboBox, widgets.ctkCollapsibleButton])
    sys.modules["slicer.ScriptedLoadableModule"] = scripted_module


def _instance_value(uid, tag):
    element = pydicom.dcmread(dicom_files[uid]).get(int(tag.replace(",", ""), 16))
    return str(element.value) if element else ""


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


def all_masks(node, volume_node):
    """Every segment's voxels, as bytes that can be compared."""
    names = node.GetSegmentation().GetSegmentIDs()
    return {name: np.packbits(segment_mask(node, name, volume_node)).tobytes() for name in names}


def segment_at(node, world):
    """The segments at a place in the views, by Slicer's own transforms."""
    transform, found = vtk.vtkGeneralTransform(), []
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        None, node.GetParentTransformNode(), transform
    )
    for name in node.GetSegmentation().GetSegmentIDs():
        image = node.GetBinaryLabelmapInternalRepresentation(name)
        image.GetWorldToImageMatrix(matrix := vtk.vtkMatrix4x4())
        ijk = np.round(matrix.MultiplyPoint((*transform.TransformPoint(world), 1))[:3]).astype(int)
        low, high = np.reshape(image.GetExtent(), (3, 2)).T
        value = node.GetSegmentation().GetSegment(name).GetLabelValue()
        if (
            all(low <= ijk)
            and all(ijk <= high)
            and image.GetScalarComponentAsDouble(*ijk, 0) == value
        ):
            found.append(name)
    return found


def add_transform(node, warped=False):
    """Put a node under a half turn and a shift, which may also be bent a little."""
    turn = vtk.vtkTransform()
    turn.Translate(40, -70, 200)
    turn.RotateZ(170)
    warp = vtk.vtkThinPlateSplineTransform()
    sources, targets = vtk.vtkPoints(), vtk.vtkPoints()
    for corner in [*np.ndindex(2, 2, 2), (0.5, 0.5, 0.5)]:
        sources.InsertNextPoint(point := np.multiply(corner, 200) - 100)
        targets.InsertNextPoint(np.add(turn.TransformPoint(point), (corner[0] == 0.5) * 3))
    warp.SetBasisToR()
    warp.SetSourceLandmarks(sources)
    warp.SetTargetLandmarks(targets)
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform.SetAndObserveTransformToParent(warp if warped else turn)
    (node.GetParentTransformNode() or node).SetAndObserveTransformNodeID(transform.GetID())
    return transform


def open_panel(before_entering=lambda panel: None):
    """Make the module's panel and enter it, as choosing the module does."""
    import PHNetSegment
    from host import application, pythonqt

    panel = PHNetSegment.PHNetSegmentWidget(pythonqt.panel_frame())
    panel.setup()
    before_entering(panel)
    application.modules.widgets["PHNetSegment"] = panel
    application.modules.select("PHNetSegment")
    return panel


def close_panel(panel):
    from host import application

    panel.cleanup()
    panel.parent.hide()
    application.modules.current = None
    for selector in (
        panel.ui.volumeSelector,
        panel.ui.segmentationSelector,
        *panel.options.selectors,
    ):
        selector.setMRMLScene(None)


def settle(panel):
    """Run the event loop until the panel has nothing left to do, apart from fine-tuning."""
    from host import pythonqt

    def is_idle():
        return not panel.logic.waiting and not (panel.timer.active and panel.timer.interval < 100)

    pythonqt.run_until(is_idle)


def save_scene(path):
    """As a Slicer data bundle, with the data of every node."""
    assert slicer.mrmlScene.WriteToMRB(str(path))


def open_scene(path):
    with zipfile.ZipFile(path) as bundle:
        bundle.extractall(folder := path.with_suffix(""))
    import_scene(folder)


def import_scene(folder):
    slicer.mrmlScene.SetURL(str(next(folder.rglob("*.mrml"))))
    assert slicer.mrmlScene.Import()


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
