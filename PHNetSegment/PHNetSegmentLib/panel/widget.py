"""The widget that Slicer makes. It keeps its sections up to date with the scene and the logic."""

from __future__ import annotations

import qt
import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from phnet.resources import resource
from PHNetSegmentLib import doubt, installer, scene
from PHNetSegmentLib.logic import PHNetSegmentLogic
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel import pointer
from PHNetSegmentLib.panel.export import Export
from PHNetSegmentLib.panel.learning import Cases, Tuning
from PHNetSegmentLib.panel.models import Models
from PHNetSegmentLib.panel.options import Options
from PHNetSegmentLib.panel.organs import Organs
from PHNetSegmentLib.panel.review import Review
from PHNetSegmentLib.panel.start import Start

_SOON_MS, _WHILE_TUNING_MS = 10, 250


class PHNetSegmentWidget(ScriptedLoadableModuleWidget, VTKObservationMixin):
    def setup(self) -> None:
        super().setup()
        self.entered = self.refreshing = self.installed = False
        self._stale = True  # something has changed since the last redraw
        self.restoring = True  # the scene's settings are newer than the widgets'
        self._watched: dict[Node, int] = {}  # each with its observer
        self._worked_on: set[Node | None] = set()  # since the module was entered
        self.logic = PHNetSegmentLogic()
        self.form = slicer.util.loadUI(str(resource("UI", "PHNetSegment.ui")))
        self.layout.addWidget(self.form)
        self.ui = slicer.util.childWidgetVariables(self.form)
        self.timer = qt.QTimer()
        self.timer.setSingleShot(True)
        self.start, self.models, self.options = Start(self), Models(self), Options(self)
        self.organs, self.review, self.export = Organs(self), Review(self), Export(self)
        self.cases, self.tuning = Cases(self), Tuning(self)
        self.sections = (  # each may read what those before it have shown or restored
            *(self.start, self.models, self.options, self.organs),
            *(self.review, self.export, self.cases, self.tuning),
        )
        self.timer.connect("timeout()", self.onTick)
        mrml, modified = slicer.mrmlScene, vtk.vtkCommand.ModifiedEvent
        self.addObserver(scene.selection(), modified, self.onSelectionChanged)
        self.addObserver(pointer.interaction(), modified, self.wake)
        self.addObserver(mrml, mrml.StartImportEvent, self.onSceneLoading)
        for event in (mrml.NodeAddedEvent, mrml.NodeRemovedEvent, mrml.EndBatchProcessEvent):
            self.addObserver(mrml, event, self.wake)
        with self.models.acting():
            self.models.describe()
        self._restore()

    def enter(self) -> None:
        with self.start.acting():
            self.entered, self.installed = True, not installer.missing_packages()
            self.start.follow_active_volume()
            self.start.hide_other_scans_results()
            self.organs.picked_id = self.review.hand_over.come_back() or self.organs.picked_id
            if self.installed:
                self.logic.warmUp()

    def exit(self) -> None:
        self.entered = False
        self.review.stop()
        for node in self._worked_on:
            self.review.hand_over.clear_history(node)
        self._worked_on.clear()

    def cleanup(self) -> None:
        self._worked_on.clear()  # the editor may have gone already
        self.exit()
        self.review.hand_over.come_back()
        self.review.keys.cleanup()
        self.removeObservers()
        self._watch()
        self.timer.stop()
        self.logic.cleanup()

    def onTick(self) -> None:
        """Most ticks bring nothing, and so redraw nothing."""
        try:
            with self.start.reporting():
                if not slicer.mrmlScene.IsBatchProcessing():
                    self._restore()
                    stale, self._stale = self._stale, True  # and stays so if the poll fails
                    self._stale = self.logic.poll() or stale
        finally:
            if self._stale:
                self.refresh()
            self._keep_ticking()

    def onSelectionChanged(self, caller: object, event: object) -> None:
        with self.start.acting():
            self.start.follow_active_volume()

    def onSceneLoading(self, caller: object, event: object) -> None:
        self.restoring = True
        self.wake()

    def wake(self, caller: object = None, event: object = None) -> None:
        """Redraw once the scene's change is complete."""
        if not self.refreshing:
            self._stale = True
            self._keep_ticking()

    def refresh(self) -> None:
        if self.refreshing:
            return
        self._stale = self.restoring or slicer.mrmlScene.IsBatchProcessing()
        if not self._stale:
            self.refreshing = True
            try:
                self._redraw()
            finally:
                self.refreshing = False
        self._keep_ticking()

    def _keep_ticking(self) -> None:
        if self.logic.waiting or self._stale:
            if not self.timer.active or self.timer.interval > _SOON_MS:
                self.timer.start(_SOON_MS)
        elif self.logic.fineTuning.runner.waiting and not self.timer.active:
            self.timer.start(_WHILE_TUNING_MS)

    def _redraw(self) -> None:
        settings = self.logic.getParameterNode()
        for section in self.sections:
            section.refresh()
        with slicer.util.NodeModify(settings):
            for section in self.sections:
                section.store(settings)
        self._watch(self.start.segmentation, self.start.volume)
        if self.entered:
            self._worked_on.add(self.start.segmentation)
            doubt.remove_orphans()

    def _restore(self) -> None:
        if self.restoring:
            try:
                for section in self.sections:
                    with section.acting():
                        section.restore(self.logic.getParameterNode())
            finally:
                self.restoring = False
            self.refresh()

    def _watch(self, *nodes: Node | None) -> None:
        """Scripts and other modules change the segments too."""
        for node in self._watched.keys() - set(nodes):
            node.RemoveObserver(self._watched.pop(node))
        for node in set(filter(None, nodes)) - self._watched.keys():
            self._watched[node] = node.AddObserver(vtk.vtkCommand.AnyEvent, self._onNodeChanged)

    def _onNodeChanged(self, caller: object, event: object) -> None:
        if self.entered:
            self.wake()
