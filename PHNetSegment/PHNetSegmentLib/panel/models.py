"""The list of models, and what the chosen one says of itself."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import qt

from phnet.errors import PHNetError
from phnet.model.catalogue import DEFAULT_MODEL, bundled_models, read_description
from phnet.model.description import Accuracy, Description
from PHNetSegmentLib import installer, preferences
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.section import Section

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget


class Models(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self.description: Description | None = None  # unknown until safetensors is installed
        self._bundled = {path: name for name, path in bundled_models().items()}
        for path in (*self._bundled, *preferences.own_models()):
            self.add(path)
        self.ui.modelSelector.currentIndex = self.ui.modelSelector.findText(DEFAULT_MODEL)
        self.on(self.ui.modelSelector, "currentIndexChanged(int)", self.describe)
        self.on(self.ui.browseButton, "clicked()", self.browse)

    @property
    def path(self) -> Path:
        return Path(self.ui.modelSelector.itemData(self.ui.modelSelector.currentIndex))

    def add(self, path: Path) -> int:
        """Its place in the list. Every run's file has the same name, so the folder is shown too."""
        if self.ui.modelSelector.findData(str(path)) < 0:
            plain = path in self._bundled or path.parent == preferences.models_folder()
            name = path.stem if plain else f"{path.parent.name}/{path.stem}"
            self.ui.modelSelector.addItem(name, str(path))
        return int(self.ui.modelSelector.findData(str(path)))

    def choose(self, path: Path) -> None:
        self.ui.modelSelector.currentIndex = self.add(path)

    def describe(self) -> None:
        self.message, self.description = "", None
        if "safetensors" not in installer.missing_packages():
            self.description = read_description(self.path)

    def browse(self) -> None:
        self.message, kinds = "", "PHNetSegment models (*.safetensors)"
        chosen = qt.QFileDialog.getOpenFileName(self.panel.parent, "Choose a model", "", kinds)
        if chosen and self.has_packages():
            description = read_description(path := Path(chosen))  # so only a model is listed
            description.check_segments(len(description.channels) - 1)
            self.choose(path)
            preferences.remember_model(path)

    def refresh(self) -> None:
        self.ui.modelSelector.enabled = self.ui.browseButton.enabled = not self.busy
        self.ui.cardFold.visible = self.description is not None
        self.ui.cardLabel.text = card_text(self.description) if self.description else ""

    def store(self, settings: Node) -> None:
        settings.SetParameter("Model", self._bundled.get(self.path, str(self.path)))

    def restore(self, settings: Node) -> None:
        if name := settings.GetParameter("Model"):
            if not (path := bundled_models().get(name, Path(name))).is_file():
                raise PHNetError(f"This scene's model, {name}, is not here. Choose another.")
            self.choose(path)


def card_text(description: Description) -> str:
    card = description.card
    figures = "\n".join(map(_accuracy, card.accuracy))
    parts = {
        "": card.description,
        "Takes: ": ", ".join(description.channels),
        "Finds: ": ", ".join(description.labels),
        "Accuracy: ": f"{card.measured_on}\n{figures}" if figures else "not measured.",
        "Known failures: ": card.failures,
        "Training: ": card.training,
        "To train it again: ": card.command,
        "Credit: ": card.credit,
        "Terms: ": card.terms,
    }
    return "\n\n".join(heading + text for heading, text in parts.items() if text)


def _accuracy(row: Accuracy) -> str:
    spread = "" if row.dice_sd is None else f" ± {row.dice_sd:.0f}"
    cases = f", {row.cases} scans" if row.cases else ""
    return f"  {row.organ}: Dice {row.dice:.0f}{spread}%, HD95 {row.hd95_mm:.0f} mm{cases}"
