"""Slicer's entry point: the module's metadata, and the classes that Slicer looks for."""

from typing import Any

import qt
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from phnet.resources import resource
from PHNetSegmentLib.logic import PHNetSegmentLogic
from PHNetSegmentLib.panel.widget import PHNetSegmentWidget
from PHNetSegmentLib.self_test import PHNetSegmentTest

__all__ = ["PHNetSegment", "PHNetSegmentLogic", "PHNetSegmentTest", "PHNetSegmentWidget"]


class PHNetSegment(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = "PHNetSegment"
        parent.categories = ["Segmentation"]
        parent.contributors = ["The PHNetSegment contributors"]
        parent.icon = qt.QIcon(str(resource("Icons", "PHNetSegment.png")))
        parent.helpText = (
            "Load a CT and click Segment to get its organs as named segments. "
            "This is research software and no medical device: check every result."
        )
        parent.acknowledgementText = (
            "The network is PHNet (Lin et al. 2023). The abdomen model was trained on the Synapse "
            "scans and labels (Landman et al. 2015), as prepared by Chen et al. 2021."
        )
