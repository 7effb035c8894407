"""What to segment: further channels, some organs, a region."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

import qt
import slicer

from phnet.errors import PHNetError
from phnet.model.description import Description
from PHNetSegmentLib import scene
from PHNetSegmentLib.nodes import Node, is_present
from PHNetSegmentLib.panel.section import Section, Widget

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget


class Options(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self.region: Node | None = None
        self.selectors: list[Widget] = []  # one for each further channel; spare ones are hidden
        self._captions: list[Widget] = []
        self._described: Description | None = None
        self.on(self.ui.regionCheck, "clicked()", self.toggle_region)
        self.on(self.ui.organChoices, "itemChanged(QListWidgetItem*)", lambda: None)

    def organs(self) -> list[str] | None:
        """The ticked ones, or None for all."""
        items = self._items()
        ticked = [item.text() for item in items if item.checkState() == qt.Qt.Checked]
        return None if len(ticked) == len(items) else ticked

    def channels(self) -> list[Node]:
        self._follow_the_model()
        nodes = [selector.currentNode() for selector in self.selectors[: len(self._further)]]
        for number, (name, node) in enumerate(zip(self._further, nodes, strict=True), 2):
            if node is None or node is self.volume:
                raise PHNetError(f"This model needs another volume as channel {number} ({name}).")
        return nodes

    def toggle_region(self) -> None:
        self._drop_region()
        if self.ui.regionCheck.checked:
            self.region = scene.add_region(self.volume)

    def reset(self) -> None:
        """Another patient must not get this one's channels or region."""
        self._drop_region()
        for selector in self.selectors:
            selector.setCurrentNode(None)

    def refresh(self) -> None:
        self._follow_the_model()
        self.region = self.region if is_present(self.region) else None
        self.ui.regionCheck.checked = self.region is not None
        self.ui.regionCheck.enabled = self.volume is not None
        self.ui.channelsBox.enabled = not self.busy
        limits = ["some organs"] * (self.organs() is not None) + ["a region"] * bool(self.region)
        self.ui.optionsFold.text = f"Options: only {', in '.join(limits)}" if limits else "Options"

    def store(self, settings: Node) -> None:
        # Quoted, since a name may hold a space, and a scene's XML turns tabs into spaces too.
        settings.SetParameter("Organs", " ".join(map(quote, self.organs() or ())))
        nodes = {f"Channel{n}": one.currentNode() for n, one in enumerate(self.selectors, 1)}
        for role, node in {"Region": self.region, **nodes}.items():
            settings.SetNodeReferenceID(role, node.GetID() if node else None)

    def restore(self, settings: Node) -> None:
        self._follow_the_model()
        self.region = settings.GetNodeReference("Region")
        for n, selector in enumerate(self.selectors, 1):
            selector.setCurrentNode(settings.GetNodeReference(f"Channel{n}"))
        stored, known = settings.GetParameter("Organs"), {item.text() for item in self._items()}
        one_name = " " in stored and stored in known  # scenes of 0.2.0 have it unquoted
        names = {stored} if one_name else known & set(map(unquote, stored.split()))
        for item in self._items():
            wanted = item.text() in names or not names
            item.setCheckState(qt.Qt.Checked if wanted else qt.Qt.Unchecked)

    @property
    def _further(self) -> tuple[str, ...]:
        return self._described.channels[1:] if self._described else ()

    def _items(self) -> list[Widget]:
        return [self.ui.organChoices.item(n) for n in range(self.ui.organChoices.count)]

    def _drop_region(self) -> None:
        if is_present(self.region) and not slicer.mrmlScene.IsBatchProcessing():
            slicer.mrmlScene.RemoveNode(self.region)
        self.region = None

    def _follow_the_model(self) -> None:
        description = self.panel.models.description
        if description != self._described:
            self._described = description
            self.ui.organChoices.clear()
            self.ui.organChoices.addItems(list(description.labels) if description else [])
            for item in self._items():
                item.setCheckState(qt.Qt.Checked)
        while len(self.selectors) < len(self._further):
            self._add_selector()
        for n, (caption, selector) in enumerate(zip(self._captions, self.selectors, strict=True)):
            caption.visible = selector.visible = n < len(self._further)
            caption.text = (
                f"Channel {n + 2} ({self._further[n]}):" if n < len(self._further) else ""
            )
        self.ui.channelsBox.visible = bool(self._further)

    def _add_selector(self) -> None:
        caption, selector = qt.QLabel(), slicer.qMRMLNodeComboBox()
        caption.setTextFormat(qt.Qt.PlainText)
        selector.nodeTypes = ["vtkMRMLScalarVolumeNode"]
        selector.showChildNodeTypes = selector.addEnabled = selector.removeEnabled = False
        selector.noneEnabled = True
        selector.setMRMLScene(slicer.mrmlScene)
        self.ui.channelsBox.layout().addRow(caption, selector)
        self._captions.append(caption)
        self.selectors.append(selector)
        self.on(selector, "currentNodeChanged(vtkMRMLNode*)", lambda: None)
