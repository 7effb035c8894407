"""The top of the panel: the scan, Segment, and which segments the rest works on."""

from __future__ import annotations

from typing import TYPE_CHECKING

import slicer

from phnet.errors import PHNetError
from phnet.organs import MODEL_TAG
from PHNetSegmentLib import doubt, placement, scene, segments, views
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.export import ask_scan
from PHNetSegmentLib.panel.section import Section, lead, say

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget

_NOTICE = "Research software; no medical device. Check every result."
_DEVICE_NAMES = {"cpu": "the CPU", "cuda": "the GPU"}


class Start(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self.active: Node | None = None  # Slicer's active volume, when it was last looked at
        self._shown: Node | None = None  # the last result that was brought into the views
        ui, changed = self.ui, "currentNodeChanged(vtkMRMLNode*)"
        ui.volumeSelector.setMRMLScene(slicer.mrmlScene)
        ui.segmentationSelector.setMRMLScene(slicer.mrmlScene)
        self.on(ui.volumeSelector, changed, self.scan_changed)
        self.on(ui.segmentationSelector, changed, self.segmentation_changed)
        self.on(ui.sampleButton, "clicked()", self.load_sample)
        self.on(ui.segmentButton, "clicked()", self.segment)
        self.on(ui.cancelButton, "clicked()", self.logic.cancel)
        self.on(ui.linkButton, "clicked()", self.link)

    def follow_active_volume(self) -> None:
        """Follow a newly loaded scan, or Segment would work on the patient before."""
        volume, before = scene.active_volume(), self.active
        self.active = volume
        if volume and volume is not before:
            self.ui.volumeSelector.setCurrentNode(volume)

    def scan_changed(self) -> None:
        for section in self.panel.sections:
            section.reset()
        if self.segmentation and scene.source_volume(self.segmentation) is not self.volume:
            self.ui.segmentationSelector.setCurrentNode(None)
        settled = not (self.panel.restoring or slicer.mrmlScene.IsBatchProcessing())
        if self.panel.entered and settled and self.volume:
            views.bring_into_view(self.volume)
            self.hide_other_scans_results()

    def hide_other_scans_results(self) -> None:
        """One patient's organs must not lie over another's picture."""
        for node in scene.segmentations() if self.volume else ():
            if node.GetAttribute(MODEL_TAG) and scene.source_volume(node) is not self.volume:
                node.SetDisplayVisibility(False)
                if doubt.is_shown(node):
                    doubt.show(None)

    def segmentation_changed(self) -> None:
        if self.panel.restoring or slicer.mrmlScene.IsBatchProcessing():
            return
        doubt.show(None)
        if node := self.segmentation:
            scene.show_alone(node, scene.segmentations())
            if (source := scene.source_volume(node)) and source is not self.volume:
                self.ui.volumeSelector.setCurrentNode(source)

    def load_sample(self) -> None:
        import SampleData

        try:
            self.ui.volumeSelector.setCurrentNode(SampleData.downloadSample("CTChest"))
        except (OSError, ValueError, RuntimeError, IndexError) as error:
            raise PHNetError(
                "The sample could not be downloaded. Check the network, or load a CT of your own."
            ) from error

    def segment(self) -> None:
        self.job, self.message = None, ""
        models, options = self.panel.models, self.panel.options
        self.panel.form.setFocus()  # or the greyed-out button would pass the keys on to a list
        if not self.has_packages():
            return
        if models.description is None or models.message:
            models.describe()
        self.job = self.logic.start(
            self.volume,
            models.path,
            channels=options.channels(),
            organs=options.organs(),
            region=options.region,
        )

    def link(self) -> None:
        self.message = ""
        if volume := ask_scan(self.segmentation, self.volume):
            if not segments.is_blank(self.segmentation):
                placement.check_made_on(self.segmentation, volume)
            scene.set_source_volume(self.segmentation, volume)

    def reset(self) -> None:
        if not self.job or self.job.over:
            super().reset()
            self._shown = None

    def refresh(self) -> None:
        ui, volume = self.ui, self.volume
        self._choose_segmentation()
        node = self.segmentation
        has_result = node is not None and scene.source_volume(node) is not None
        ui.volumeSelector.enabled = not self.busy
        ui.sampleButton.visible, ui.segmentButton.visible = volume is None, volume is not None
        ui.segmentButton.enabled = volume is not None and not self.busy
        ui.segmentButton.text = "Segment again" if has_result else "Segment"
        ui.segmentButton.minimumHeight = 0 if has_result else ui.sampleButton.minimumHeight
        lead(ui.segmentButton, not has_result)
        running = self.logic.runner.running("segment")
        ui.progressBox.visible = running is not None
        ui.progressBar.value = round(100 * running.done) if running else 0
        ui.segmentationBox.visible = len(scene.segmentations()) > has_result
        ui.linkButton.visible = bool(node and volume and not has_result)
        device = _DEVICE_NAMES.get(self.logic.device or "")
        ui.noticeLabel.text = f"Runs on {device}. {_NOTICE}" if device else _NOTICE
        if running:
            say(ui.statusLabel, f"Segmenting on {device}…" if device else "Starting…")
        else:
            idle = "" if volume else "Load a CT to begin."
            say(ui.statusLabel, self.panel.models.message or self.report or idle)

    def store(self, settings: Node) -> None:
        for role, node in (("Scan", self.volume), ("Segmentation", self.segmentation)):
            settings.SetNodeReferenceID(role, node.GetID() if node else None)

    def restore(self, settings: Node) -> None:
        if volume := settings.GetNodeReference("Scan"):
            self.active = scene.active_volume()
            self.ui.volumeSelector.setCurrentNode(volume)
            self.ui.segmentationSelector.setCurrentNode(settings.GetNodeReference("Segmentation"))

    def _choose_segmentation(self) -> None:
        """A new result, or else the scan's last one. The user may have gone on to another scan."""
        own = scene.segmentations_of(self.volume)
        if self.job and (node := self.job.node) and node is not self._shown:
            self._shown = node
            if node not in own:
                node.SetDisplayVisibility(False)
                return
            views.show(node, self.volume)
        elif self.segmentation is None and own:
            node = ([one for one in own if one.GetDisplayVisibility()] or own)[-1]
        else:
            return
        self.ui.segmentationSelector.setCurrentNode(node)
        if self.panel.entered:
            doubt.show(None)
            scene.show_alone(node, scene.segmentations())
