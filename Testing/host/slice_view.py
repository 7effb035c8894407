"""Slicer's own slice view, drawn without a screen."""

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

import host
from host import application


class SliceView:
    def __init__(self, name, orientation, size=440):
        scene, logic = slicer.mrmlScene, host.logics["Application"]
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
        self.logic = slicer.vtkMRMLSliceLogic()
        self.logic.SetMRMLApplicationLogic(logic)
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
        manager.SetMRMLApplicationLogic(logic)
        self.managers.AddDisplayableManager(manager)
        self.managers.SetMRMLDisplayableNode(self.node)
        self.name, self.cursor = name, None
        application.layout_manager.add(self)

    def pixel(self, ras):
        """Go to a place's slice, and give its pixel."""
        self.node.JumpSliceByOffsetting(*ras)
        xy_to_ras = slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS())
        return np.linalg.solve(xy_to_ras, (*ras, 1))[:2].round().astype(int).tolist()

    def mouse(self, event, ras, shift=False):
        self.interactor.SetEventInformation(*self.pixel(ras), 0, shift)
        self.interactor.InvokeEvent(event)

    def drag(self, *places, shift=False):
        """Press the left button at the first place in the world, and let go at the last."""
        self.mouse("LeftButtonPressEvent", places[0], shift)
        for ras in places[1:]:
            self.mouse("MouseMoveEvent", ras, shift)
        self.mouse("LeftButtonReleaseEvent", places[-1], shift)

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
        application.layout_manager.remove(self)
        self.managers.SetMRMLDisplayableNode(None)
        self.logic.SetMRMLScene(None)
        slicer.mrmlScene.RemoveNode(self.node)
