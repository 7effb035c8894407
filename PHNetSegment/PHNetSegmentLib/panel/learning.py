"""Saving training cases, and fine-tuning on them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import qt

from PHNetSegmentLib import installer, preferences, scene, volumes
from PHNetSegmentLib.nodes import Node
from PHNetSegmentLib.panel.section import Section, say
from PHNetSegmentLib.panel.tables import Table

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget


class Cases(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self.folder = preferences.cases_folder()
        self._is_dicom: dict[Node, bool] = {}  # of the last scan: the database is not asked twice
        self.on(self.ui.folderButton, "clicked()", self.ask_folder)
        self.on(self.ui.saveButton, "clicked()", self.save)

    def ask_folder(self) -> Path | None:
        caption, start = "Choose a folder for training cases", str(self.folder or "")
        if name := qt.QFileDialog.getExistingDirectory(self.panel.parent, caption, start):
            self.folder = Path(name)
            preferences.remember_cases_folder(self.folder)
        return self.folder

    def save(self) -> None:
        super().reset()
        model = self.panel.models.description
        if self.has_packages(installer.TO_SAVE_CASES) and (
            folder := self.folder or self.ask_folder()
        ):
            self.job = self.logic.startSavingCase(
                self.segmentation,
                folder,
                channels=self.panel.options.channels(),
                kinds=model.channels if model else (),
                patient=self.ui.patientEdit.text,
            )

    def reset(self) -> None:
        super().reset()
        self.ui.patientEdit.text = ""

    def refresh(self) -> None:
        ui, node = self.ui, self.segmentation
        volume = scene.source_volume(node) if node else None
        if volume not in self._is_dicom:
            self._is_dicom = {volume: volume is not None and any(volumes.patient(volume))}
        ui.folderLabel.text = f"Folder: {self.folder.name}" if self.folder else "No folder yet."
        ui.trainingFold.visible = bool(volume or self.folder)
        ui.patientBox.visible = volume is not None and not self._is_dicom[volume]
        done = any(row.done for row in self.panel.organs.rows)
        ui.saveButton.enabled = done and not self.busy
        hint = "" if done else "Tick Done for each organ that is right. Only those are saved."
        say(ui.saveLabel, "Saving…" if self.job and not self.job.over else self.report or hint)


class Tuning(Section):
    def __init__(self, panel: PHNetSegmentWidget) -> None:
        super().__init__(panel)
        self._table = Table(self.ui.diceTable)
        self.on(self.ui.tuneButton, "clicked()", self.start)
        self.on(self.ui.tuneCancelButton, "clicked()", self.logic.cancelFineTuning)
        self.on(self.ui.useButton, "clicked()", self.use)

    def start(self) -> None:
        self.message, cases = "", self.panel.cases
        if self.has_packages(installer.TO_FINE_TUNE) and (
            folder := cases.folder or cases.ask_folder()
        ):
            self.logic.startFineTuning(folder, self.panel.models.path, self.ui.minutesSpin.value)

    def use(self) -> None:
        if tuned := self.logic.fineTuning.result:
            self.panel.models.choose(tuned.model)

    def refresh(self) -> None:
        ui, job, tuned = self.ui, self.logic.fineTuning.job, self.logic.fineTuning.result
        running = job is not None and not job.over
        ui.tuneButton.enabled = ui.minutesSpin.enabled = not running
        ui.tuneProgressBox.visible = running
        ui.tuneProgressBar.value = percent = round(100 * job.done) if job else 0
        title = "Train on your corrections"
        ui.trainingFold.text = (
            f"{title}: {percent}%" if running else title + ": new model" * bool(tuned)
        )
        ui.diceTable.visible = tuned is not None
        ui.useButton.visible = tuned is not None and tuned.model != self.panel.models.path
        text = "Fine-tuning. You can go on working." if running else job.summary if job else ""
        if tuned:
            self.panel.models.add(tuned.model)
            self._table.show([(name, _dice(old), _dice(new)) for name, old, new in tuned.organs])
            cases = "the one case" if tuned.held_back == 1 else f"the {tuned.held_back} cases"
            text += f" On {cases} held back from its training:"
        say(ui.tuneLabel, self.message or text)


def _dice(value: float | None) -> str:
    return "new organ" if value is None else f"{value:.1f}%"
