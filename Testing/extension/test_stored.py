"""What users have on their disks. `format_1` is as release 0.2.0 saved it: never renew it.

It is a phantom, segmented in a region that cuts the kidney. The liver has had one click, and the
user has drawn a cyst. Those two are done, and were saved as a case.
"""

import shutil
from pathlib import Path

import pytest

import host
from host.pythonqt import cells, press
from phantoms import ORGANS
from phnet.correction import Click
from phnet.organs import CUT_TAG
from phnet_train.data.dataset import open_dataset
from PHNetSegmentLib import doubt, notes, segments

STORED = Path(__file__).with_name("format_1")


@pytest.fixture
def panel(open_panel):
    host.import_scene(STORED / "scene")
    host.settle(panel := open_panel())
    return panel


def test_a_saved_scene_keeps_its_notes(panel):
    node = panel.ui.segmentationSelector.currentNode()
    rows = segments.snapshot(node, panel.ui.volumeSelector.currentNode()).segments
    assert [(row.name, row.done, row.own, row.cut, row.clicks) for row in rows] == [
        ("liver", True, False, False, (Click((25.2, 6, 19.5), add=False),)),
        ("kidney_left", False, False, True, ()),
        ("cyst", True, True, False, ()),
    ]
    assert [(o.label, o.name, o.colour, o.snomed, o.side) for o in notes.organs_sought(node)] == [
        (o.label, o.name, o.colour, o.snomed, o.side) for o in ORGANS
    ]
    assert notes.doubtful_places(node) == [
        ("liver", (14.83, 28.5, 15)),
        ("liver", (21.5, 17.67, 15)),
    ]
    assert (node.GetAttribute(CUT_TAG), doubt.is_shown(node)) == ("1", True)
    press(panel.ui.doubtCheck)
    assert not doubt.is_shown(node)


def test_a_saved_scene_keeps_the_panels_choices(panel):
    assert [row[:2] for row in cells(panel.ui.organTable)] == [
        ["liver", "21.2"],
        ["kidney_left", "cut, 3.2"],
        ["cyst", "1.7"],
    ]
    assert (panel.organs.picked_id, panel.export.format) == ("kidney_left", "organs")
    assert sorted(panel.options.organs()) == ["kidney_left", "liver"]
    assert panel.options.region.GetName() == "Region to segment"


def test_a_saved_case_is_read_and_its_scene_still_updates_it(panel, tmp_path):
    folder = shutil.copytree(STORED / "cases", tmp_path / "cases")
    (case,) = open_dataset(folder).cases("Tr")
    assert case.group.endswith("patient_1fa6a022e2fb")
    node, logic = panel.ui.segmentationSelector.currentNode(), panel.logic
    logic.markDone(node, "cyst", False)
    summary = logic.wait(logic.startSavingCase(node, folder)).summary
    assert summary == "Updated case_82ae3c2803, which holds liver."
