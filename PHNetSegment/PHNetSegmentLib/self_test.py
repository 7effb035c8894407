"""What Slicer's Reload and Test runs: the bundled model on a sample CT."""

from __future__ import annotations

import slicer
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleTest


class PHNetSegmentTest(ScriptedLoadableModuleTest):
    def runTest(self) -> None:
        self.test_the_liver_is_found_to_the_right_of_the_spleen()

    def test_the_liver_is_found_to_the_right_of_the_spleen(self) -> None:
        import SampleData

        from PHNetSegmentLib.logic import PHNetSegmentLogic  # not at Slicer's start

        self.delayDisplay("Segmenting a chest CT that reaches the upper abdomen")
        logic = PHNetSegmentLogic()
        try:
            node = logic.segment(SampleData.downloadSample("CTChest"))
        finally:
            logic.cleanup()
        self.assertIsNotNone(node)
        self.assertTrue(slicer.mrmlScene.IsNodePresent(node))
        liver, spleen = (node.GetSegmentCenterRAS(name) for name in ("liver", "spleen"))
        self.assertGreater(liver[0], spleen[0] + 50)
        self.delayDisplay("Test passed")
