"""Slicer's entry point: the module's metadata, and the names that Slicer looks for.

Slicer runs this file whenever it starts. So the panel and the logic are imported on first use.
"""

from typing import Any

import qt
from slicer.ScriptedLoadableModule import ScriptedLoadableModule

from phnet.resources import resource
from PHNetSegmentLib.self_test import PHNetSegmentTest as PHNetSegmentTest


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
            "The abdomen model is a PHNet (Lin et al. 2023), trained on the Synapse scans and "
            "labels (Landman et al. 2015) as prepared by Chen et al. 2021. The headneck model is "
            "an EPT-Net (Yang et al. 2023), trained on OpenKBP's scans and contours (Babier et "
            "al. 2021). Each has also seen the other's scans. The click network learnt from both, "
            "and from the Decathlon's hippocampus set (Vanderbilt University Medical Center; "
            "Antonelli et al. 2022)."
        )


def PHNetSegmentWidget(parent: Any = None) -> Any:
    """Slicer checks for this name at its start, and calls it when the module is first opened."""
    from PHNetSegmentLib.panel import widget

    return widget.PHNetSegmentWidget(parent)


def __getattr__(name: str) -> type:
    """Slicer never asks for the logic's class, but scripts do."""
    if name != "PHNetSegmentLogic":
        raise AttributeError(f"module 'PHNetSegment' has no attribute {name!r}")
    from PHNetSegmentLib.logic import PHNetSegmentLogic

    return PHNetSegmentLogic
