"""Clicks and strokes in the slice views, taken as the Segment Editor's brush takes them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import qt
import slicer
import vtk

from phnet.volume import Float3
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.section import Widget

_PRESSES = "LeftButtonPressEvent", "LeftButtonDoubleClickEvent"
_MOVE, _RELEASE = "MouseMoveEvent", "LeftButtonReleaseEvent"
_STEP_PIXELS = 6  # between a stroke's clicks. A hand that moves less has clicked.
_MOST_CLICKS = 48


class Pointer:
    """While it has the mouse, each press, drag and release of the left button is one stroke."""

    def __init__(self, on_stroke: Callable[[str, Sequence[Float3]], None]) -> None:
        self._on_stroke = on_stroke
        self._colour: Float3 | None = None
        self._views: dict[str, tuple[Widget, dict[str, int]]] = {}  # each with its observers
        self._trail: _Trail | None = None
        if manager := slicer.app.layoutManager():
            manager.connect("layoutChanged(int)", lambda layout: self._watch())

    @property
    def has_the_mouse(self) -> bool:
        """Not once the user has chosen one of Slicer's own mouse modes."""
        mode = interaction().GetCurrentInteractionMode()
        return self._colour is not None and mode == interaction().ViewTransform

    def take(self, colour: Float3) -> None:
        interaction().SwitchToViewTransformMode()
        self._colour = colour
        self._watch()

    def release(self) -> None:
        self._end_trail()
        for view, tags in self._views.values():
            view.unsetViewCursor()
            for tag in tags.values():
                view.interactor().RemoveObserver(tag)
        self._colour, self._views = None, {}

    def _watch(self) -> None:
        manager = slicer.app.layoutManager()
        for name in manager.sliceViewNames() if self._colour else ():
            if name not in self._views:
                view, handle = manager.sliceWidget(name).sliceView(), partial(self._handle, name)
                view.setViewCursor(qt.QCursor(qt.Qt.CrossCursor))
                events = *_PRESSES, _MOVE, _RELEASE
                tags = {e: view.interactor().AddObserver(e, handle, 1.0) for e in events}
                self._views[name] = view, tags

    def _handle(self, name: str, interactor: Node, event: str) -> None:
        view, tags = self._views[name]
        modified = interactor.GetShiftKey() or interactor.GetControlKey() or interactor.GetAltKey()
        if event in _PRESSES and self._colour and self.has_the_mouse and not modified:
            self._end_trail()
            self._trail = _Trail(view, self._colour)
        if self._trail is None:
            return
        interactor.GetCommand(tags[event]).AbortFlagOn()  # so Slicer does not act on it too
        self._trail.reach(interactor.GetEventPosition())
        if event == _RELEASE:
            places = self._trail.places
            self._end_trail()
            count = min(len(places), _MOST_CLICKS)
            chosen = np.linspace(0, len(places) - 1, count)
            self._on_stroke(name, [places[round(n)] for n in chosen])

    def _end_trail(self) -> None:
        if self._trail:
            self._trail.erase()
        self._trail = None


class _Trail:
    """A stroke so far: its places, and its dots in the view."""

    def __init__(self, view: Widget, colour: Float3) -> None:
        self.places: list[Float3] = []
        self._view, self._points = view, vtk.vtkPoints()
        dots, glyphs = vtk.vtkPolyData(), vtk.vtkVertexGlyphFilter()
        dots.SetPoints(self._points)
        glyphs.SetInputData(dots)
        self._actor, mapper = vtk.vtkActor2D(), vtk.vtkPolyDataMapper2D()
        mapper.SetInputConnection(glyphs.GetOutputPort())
        self._actor.SetMapper(mapper)
        self._actor.GetProperty().SetColor(colour)
        self._actor.GetProperty().SetPointSize(6)
        self._renderer = view.renderWindow().GetRenderers().GetFirstRenderer()
        self._renderer.AddViewProp(self._actor)

    def reach(self, position: Sequence[int]) -> None:
        """Go on to a pixel in even steps, however fast the mouse has moved."""
        target = np.array([*position, 0.0])
        if not self.places:
            self._add(target)
        last = np.array(self._points.GetPoint(len(self.places) - 1))
        length = float(np.linalg.norm(target - last))
        for step in range(1, int(length // _STEP_PIXELS) + 1):
            self._add(last + (target - last) * step * _STEP_PIXELS / length)
        self._view.scheduleRender()

    def erase(self) -> None:
        self._renderer.RemoveViewProp(self._actor)
        self._view.scheduleRender()

    def _add(self, xyz: np.ndarray) -> None:
        self._points.InsertNextPoint(xyz)
        self._points.Modified()
        self.places.append(
            self._view.mrmlSliceNode().GetXYToRAS().MultiplyDoublePoint((*xyz, 1))[:3]
        )


def interaction() -> Node:
    return slicer.mrmlScene.GetNodeByID("vtkMRMLInteractionNodeSingleton")
