"""What the panel's sections have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import slicer

from phnet.errors import PHNetError
from PHNetSegmentLib import installer
from PHNetSegmentLib.jobs import Job
from PHNetSegmentLib.nodes import Node

if TYPE_CHECKING:
    from PHNetSegmentLib.panel.widget import PHNetSegmentWidget

Widget = Any


class Section:
    """Some widgets, their slots, and a line that tells how the last action went."""

    def __init__(self, panel: PHNetSegmentWidget) -> None:
        self.panel, self.ui, self.logic = panel, panel.ui, panel.logic
        self.job: Job | None = None
        self.message = ""

    def refresh(self) -> None:
        """Show the state. Signals that this causes are not acted on."""

    def reset(self) -> None:
        """Forget what belongs to the last scan."""
        self.job, self.message = None, ""

    def store(self, settings: Node) -> None:
        """Put the user's choices into the node that is saved with the scene."""

    def restore(self, settings: Node) -> None:
        """Take them from there."""

    @property
    def report(self) -> str:
        return self.message or (self.job.summary if self.job else "")

    @property
    def volume(self) -> Node | None:
        return self.ui.volumeSelector.currentNode()

    @property
    def segmentation(self) -> Node | None:
        return self.ui.segmentationSelector.currentNode()

    @property
    def busy(self) -> bool:
        """A click is over too soon to grey anything out for it."""
        return self.logic.job is not None and self.logic.job.kind != "correct"

    def on(self, widget: Widget, signal: str, slot: Callable[..., object], takes: int = 0) -> None:
        """Connect a slot, which `takes` so many of the signal's arguments."""

        def call(*values: object) -> None:
            if not self.panel.refreshing:
                with self.acting():
                    slot(*values[:takes])

        widget.connect(signal, call)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Run a slot's work, and redraw."""
        try:
            with self.reporting():
                yield
        finally:
            self.panel.refresh()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Show what goes wrong, which Qt would swallow."""
        with slicer.util.tryWithErrorDisplay("PHNetSegment met an unexpected error."):
            try:
                yield
            except PHNetError as error:
                self.message = str(error)

    def has_packages(self, needs: installer.Needs = installer.TO_SEGMENT) -> bool:
        """Install what is missing, if the user agrees."""
        if self.panel.installed and not installer.missing_packages(needs):
            return True
        self.panel.form.enabled = False  # installing lets other clicks through
        try:
            return installer.install_with_consent(needs)
        finally:
            self.panel.form.enabled = True
            self.panel.installed = not installer.missing_packages()


def say(label: Widget, text: str) -> None:
    label.text, label.visible = text, bool(text)


def lead(button: Widget, leading: bool) -> None:
    """The one next step is in bold."""
    font = button.font
    if font.bold() != leading:
        font.setBold(leading)
        button.font = font
