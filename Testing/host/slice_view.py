"""Slicer's own slice view, drawn without a screen."""

import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

import host


class SliceView:
    def __init__(self, name, orientation, size=440):
        scene, application = slicer.mrmlScene, host.logics["Application"]
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(application)
        self.logic.SetMRMLScene(scene)
        self.node = self.logic.AddSliceNode(name)
        self.node.SetOrientation(orientation)
        self.logic.ResizeSliceNode(size, size)

        renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetSize(size, size)
        self.window.AddRenderer(renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        actor.SetMapper(self.mapper)
        renderer.AddViewProp(actor)

        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.SetRenderer(renderer)
        manager = slicer.vtkMRMLSegmentationsDisplayableManager2D()
        manager.SetMRMLApplicationLogic(application)
        self.managers.AddDisplayableManager(manager)
        self.managers.SetMRMLDisplayableNode(self.node)

    def picture(self):
        """RGB pixels, from the top row down."""
        self.mapper.SetInputConnection(self.logic.GetImageDataConnection())
        self.window.Render()
        capture = vtk.vtkWindowToImageFilter()
        capture.SetInput(self.window)
        capture.ReadFrontBufferOff()
        capture.Update()
        pixels = vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars())
        return pixels.reshape(*self.window.GetSize()[::-1], 3)[::-1].copy()

    def close(self):
        self.managers.SetMRMLDisplayableNode(None)
        self.logic.SetMRMLScene(None)
        slicer.mrmlScene.RemoveNode(self.node)
