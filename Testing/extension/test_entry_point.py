"""PHNetSegment.py, which Slicer runs whenever it starts."""

import unittest
from types import SimpleNamespace

import PHNetSegment
from PHNetSegmentLib.logic import PHNetSegmentLogic

# What Slicer 5.10 does with a scripted module at its start. Its own packages are mocks here, so
# that numpy and all else that they would have loaded shows too.
SLICER_STARTS = """
import sys
from unittest.mock import Mock
class Base:
    def __init__(self, parent): pass
bases = Mock(ScriptedLoadableModule=Base, ScriptedLoadableModuleTest=Base)
sys.modules.update({"qt": Mock(), "slicer": Mock(), "slicer.ScriptedLoadableModule": bases})
before = set(sys.modules)
import PHNetSegment
PHNetSegment.PHNetSegment(Mock())
kinds = "Widget", "FileDialog", "FileWriter", "FileReader"
print(*(kind for kind in kinds if hasattr(PHNetSegment, "PHNetSegment" + kind)))
new = set(sys.modules) - before
print(*sorted(name for name in new if name.split(".")[0] not in sys.stdlib_module_names))
"""


def test_slicers_start_loads_neither_the_panel_nor_the_engine(python):
    done = python("-c", SLICER_STARTS)
    assert done.stdout.splitlines() == [
        "Widget",
        "PHNetSegment PHNetSegmentLib PHNetSegmentLib.self_test phnet phnet.resources",
    ], done.stderr


def test_scripts_find_the_logic_and_slicers_test_runner_the_test():
    assert PHNetSegment.PHNetSegmentLogic is PHNetSegmentLogic
    assert unittest.TestLoader().loadTestsFromName("PHNetSegment").countTestCases() == 1


def test_the_module_has_its_metadata_and_icon():
    parent = SimpleNamespace()
    PHNetSegment.PHNetSegment(parent)
    assert parent.categories == ["Segmentation"]
    assert parent.icon.pixmap(128).width() == 128
    for credit in ("PHNet (Lin", "EPT-Net (Yang", "Landman", "Babier"):
        assert credit in parent.acknowledgementText
