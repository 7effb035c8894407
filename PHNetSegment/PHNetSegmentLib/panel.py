"""The module's panel. It shows the logic's state, and forwards clicks."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import qt
import slicer
import vtk
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget

from phnet.errors import PHNetError
from phnet.model.catalogue import DEFAULT_MODEL, bundled_models, read_description
from phnet.resources import resource
from PHNetSegmentLib import export_dialogs, installer, scene
from PHNetSegmentLib.logic import Job, PHNetSegmentLogic
from PHNetSegmentLib.nodes import Node

_POLL_MILLISECONDS = 15
_OWN_MODELS_SETTING = "PHNetSegment/ModelFiles"
_DEVICE_NAMES = {"cpu": "the CPU", "cuda": "the GPU"}


class PHNetSegmentWidget(ScriptedLoadableModuleWidget):
    def setup(self) -> None:
        super().setup()
        self.logic = PHNetSegmentLogic()
        self.job: Job | None = None  # the one that the panel reports on
        self.message = ""
        self.activeVolume: Node | None = None  # when it was last looked at
        form = slicer.util.loadUI(str(resource("UI", "PHNetSegment.ui")))
        self.layout.addWidget(form)
        self.ui = slicer.util.childWidgetVariables(form)
        self.ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        self.ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        for format, name in export_dialogs.FORMAT_NAMES.items():
            self.ui.formatSelector.addItem(name, format)
        self.timer = qt.QTimer()
        self.timer.interval = _POLL_MILLISECONDS

        for name, path in bundled_models().items():
            self.ui.modelSelector.addItem(name, str(path))
        for path in _own_models():
            self._listOwnModel(path)
        self.ui.modelSelector.currentIndex = self.ui.modelSelector.findText(DEFAULT_MODEL)

        self.timer.connect("timeout()", self.onTick)
        self.ui.volumeSelector.connect("currentNodeChanged(vtkMRMLNode*)", self.onVolumeChanged)
        self.ui.segmentationSelector.connect("currentNodeChanged(vtkMRMLNode*)", self._refresh)
        self.ui.exportButton.connect("clicked()", self.onExport)
        self.ui.modelSelector.connect("currentIndexChanged(int)", self.onModelChanged)
        self.ui.browseButton.connect("clicked()", self.onBrowse)
        self.ui.segmentButton.connect("clicked()", self.onSegment)
        self.ui.cancelButton.connect("clicked()", self.onCancel)
        self.logic.addObserver(
            scene.selection(), vtk.vtkCommand.ModifiedEvent, self.onSelectionChanged
        )
        self.onModelChanged()

    def enter(self) -> None:
        with self._reporting():
            self.onSelectionChanged()
            if not installer.missing_packages():
                self.logic.warmUp()

    def cleanup(self) -> None:
        self.timer.stop()
        self.logic.cleanup()

    def onSelectionChanged(self, caller: object = None, event: object = None) -> None:
        """Follow a newly loaded scan, or Segment would work on the patient before."""
        volume = scene.active_volume()
        if volume and volume is not self.activeVolume:
            self.ui.volumeSelector.setCurrentNode(volume)
        self.activeVolume = volume

    def onVolumeChanged(self, node: Node) -> None:
        with self._reporting():
            if not self.logic.job:
                self.job, self.message = None, ""

    def onModelChanged(self, index: int = 0) -> None:
        with self._reporting():
            self.message = self.ui.organsLabel.text = ""
            if "safetensors" not in installer.missing_packages():
                description = read_description(self._model())
                self.ui.organsLabel.text = ", ".join(description.labels)

    def onBrowse(self) -> None:
        with self._reporting():
            kinds = "PHNetSegment models (*.safetensors)"
            chosen = qt.QFileDialog.getOpenFileName(self.parent, "Choose a model", "", kinds)
            if chosen and installer.install_with_consent():
                path = Path(chosen)
                read_description(path)  # a file that is no model is not listed
                self.ui.modelSelector.currentIndex = self._listOwnModel(path)
                remembered = sorted({str(p) for p in (*_own_models(), path)})
                qt.QSettings().setValue(_OWN_MODELS_SETTING, json.dumps(remembered))

    def onSegment(self) -> None:
        with self._reporting():
            self.job = None
            self.ui.segmentButton.enabled = False  # installing lets other clicks through
            if installer.install_with_consent():
                self.onModelChanged()
                self.job = self.logic.start(self.ui.volumeSelector.currentNode(), self._model())

    def onExport(self) -> None:
        with self._reporting():
            self.job, self.message = None, ""
            node = self.ui.segmentationSelector.currentNode()
            format = self.ui.formatSelector.itemData(self.ui.formatSelector.currentIndex)
            if (
                (volume := export_dialogs.ask_scan(node, self.ui.volumeSelector.currentNode()))
                and installer.install_with_consent(
                    {**installer.TO_SEGMENT, **installer.TO_EXPORT[format]}
                )
                and (path := export_dialogs.ask_path(self.parent, format))
            ):
                self.job = self.logic.startExport(node, volume, path, format, overwrite=True)

    def onCancel(self) -> None:
        with self._reporting():
            self.logic.cancel()

    def onTick(self) -> None:
        with self._reporting():
            running = self.logic.job
            self.logic.poll()
            if running and running.node:
                scene.show(running.node, scene.source_volume(running.node))
                self.ui.segmentationSelector.setCurrentNode(running.node)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """Run a slot's work, show what goes wrong, which Qt would swallow, and redraw."""
        try:
            with slicer.util.tryWithErrorDisplay("PHNetSegment met an unexpected error."):
                try:
                    yield
                except PHNetError as error:
                    self.message = str(error)
        finally:
            self._refresh()

    def _refresh(self, changed: object = None) -> None:
        running = self.logic.job
        for widget in (self.ui.volumeSelector, self.ui.modelSelector, self.ui.browseButton):
            widget.enabled = not running
        has_scan = self.ui.volumeSelector.currentNode() is not None
        self.ui.segmentButton.enabled = has_scan and not running
        segmenting = running is not None and running.kind == "segment"
        self.ui.progressBar.visible = self.ui.cancelButton.visible = segmenting
        self.ui.exportBox.visible = self.ui.segmentationSelector.currentNode() is not None
        self.ui.exportButton.enabled = not running
        self.ui.progressBar.value = round(100 * running.done) if running else 0
        self.ui.statusLabel.text = self._status(has_scan)
        if not self.logic.waiting:
            self.timer.stop()
        elif not self.timer.active:
            self.timer.start()

    def _status(self, has_scan: bool) -> str:
        device = _DEVICE_NAMES.get(self.logic.device or "")
        if self.logic.job and self.logic.job.kind == "export":
            return "Exporting…"
        if self.logic.job:
            return f"Segmenting on {device}…" if device else "Starting…"
        if self.message or self.job:
            return self.message or (self.job.summary if self.job else "")
        return "" if has_scan else "Load a CT to begin."

    def _model(self) -> Path:
        return Path(self.ui.modelSelector.itemData(self.ui.modelSelector.currentIndex))

    def _listOwnModel(self, path: Path) -> int:
        """Its place in the list. Every run's file has the same name, so the folder is shown too."""
        if self.ui.modelSelector.findData(str(path)) < 0:
            self.ui.modelSelector.addItem(f"{path.parent.name}/{path.stem}", str(path))
        return int(self.ui.modelSelector.findData(str(path)))


def _own_models() -> list[Path]:
    paths = map(Path, json.loads(qt.QSettings().value(_OWN_MODELS_SETTING, "[]")))
    return [path for path in paths if path.is_file()]
