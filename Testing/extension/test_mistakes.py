"""What a user does by the way must never cost an edit, or spoil a saved case."""

import numpy as np
import pytest
import slicer

import host
from dicom_phantoms import GEOMETRIES, save, slices
from host import application, pythonqt
from host.editing import add_own_segment, erase
from host.pythonqt import press
from phantoms import ball, phantom, save_nifti
from phnet import PHNetError, read_layers
from PHNetSegmentLib import doubt, notes, views

LIVER = ball(phantom(), "liver")
TOP = LIVER & (np.arange(40) >= 25)[:, None, None]
IN_TOP, IN_KIDNEY = (24.1, 6.1, 17.1), (-26, -8, -10)


@pytest.fixture
def node(logic, volume, threshold_file):
    return logic.segment(volume, threshold_file)


def saved(logic, node, folder):
    logic.wait(logic.startSavingCase(node, folder))
    return sorted(path.name.removesuffix(".nii.gz") for path in folder.glob("*/segmentations/*"))


@pytest.mark.parametrize("way", ["button", "module list"])
def test_the_editors_undo_cannot_drop_a_click(segment_in_panel, volume, way, monkeypatch):
    panel, node = segment_in_panel()
    editor = slicer.vtkSlicerSegmentEditorLogic()
    editor.SetMRMLApplicationLogic(host.logics["Application"])
    editor.SetMRMLScene(slicer.mrmlScene)
    editor.SetSegmentEditorNode(slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentEditorNode"))
    editor.SetSegmentationNode(node)
    editor.SetSourceVolumeNode(volume)
    monkeypatch.setattr(application.SegmentEditor, "logic", editor, raising=False)
    editor.SaveStateForUndo()
    erase(node, volume, "liver", TOP)
    panel.logic.correct(node, "kidney_left", remove=[IN_KIDNEY])
    assert editor.CanUndo()
    press(panel.ui.editorButton) if way == "button" else application.modules.select("SegmentEditor")
    assert not editor.CanUndo()
    editor.SetMRMLScene(None)


def test_organs_are_shown_and_clicked_on_their_own_scan_alone(
    segment_in_panel, volume, view, tmp_path
):
    panel, node = segment_in_panel()
    other = host.load_volume(save_nifti(phantom((50, 42, 26)), tmp_path / "other.nii"))
    host.settle(panel)
    assert not node.GetDisplayVisibility()
    panel.ui.volumeSelector.setCurrentNode(volume)
    host.settle(panel)
    assert (views.is_in_view(volume, "Red"), node.GetDisplayVisibility()) == (True, 1)
    press(panel.ui.removeButton)
    views.show_volume(other)
    view.drag(IN_TOP)
    host.settle(panel)
    assert host.segment_at(node, IN_TOP) == ["liver"]
    assert "does not show" in panel.ui.hintLabel.text


def test_a_quick_second_click_does_not_hide_that_the_first_failed(segment_in_panel, volume, view):
    panel, node = segment_in_panel()
    erase(node, volume, "liver", TOP)
    panel.logic.markDone(node, "kidney_left")
    press(panel.ui.addButton)
    view.drag(IN_KIDNEY)
    view.drag(IN_TOP)
    host.settle(panel)
    assert host.segment_at(node, IN_TOP) == ["liver"]
    assert "kidney_left, which is done" in panel.ui.hintLabel.text


def test_a_click_that_changed_nothing_still_holds(logic, node):
    logic.correct(node, "liver", add=[IN_TOP], remove=[(24.1, 10.1, 17.1)])
    assert host.segment_at(node, IN_TOP) == ["liver"]


def test_an_undo_that_an_edit_blocks_leaves_the_earlier_ones(logic, node, volume):
    erase(node, volume, "liver", TOP)
    logic.correct(node, "kidney_left", remove=[IN_KIDNEY])
    logic.correct(node, "liver", add=[IN_TOP])
    erase(node, volume, "liver", TOP)
    with pytest.raises(PHNetError, match="edited by other means"):
        logic.undo(node)
    logic.undo(node)
    assert host.segment_at(node, IN_KIDNEY) == ["kidney_left"]


def test_scripts_go_by_the_names_that_are_shown(logic, node):
    first, second = (node.GetSegmentation().GetSegment(key) for key in ("liver", "kidney_left"))
    first.SetName("kidney_left")
    second.SetName("liver")
    logic.markDone(node, "liver")
    assert (notes.is_done(first), notes.is_done(second)) == (False, True)
    assert logic.measure(node)["liver"].volume_ml == pytest.approx(7.2, rel=0.1)


def test_a_scan_that_has_moved_away_from_its_organs_is_not_saved(logic, node, volume, tmp_path):
    logic.markDone(node, "liver")
    transform = host.add_transform(volume)
    with pytest.raises(PHNetError, match="no longer lies on its scan"):
        saved(logic, node, tmp_path / "cases")
    node.SetAndObserveTransformNodeID(transform.GetID())
    for moved in (volume, node):
        moved.HardenTransform()
    assert saved(logic, node, tmp_path / "cases") == ["liver"]


@pytest.mark.parametrize("organ", ["liver", "kidney_left"], ids=["cut", "left out"])
def test_what_a_region_hides_is_not_saved_as_truth(logic, volume, threshold_file, tmp_path, organ):
    region = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    region.SetCenter(24, 6, 20)
    region.SetSize(50, 50, 20)
    node = logic.segment(volume, threshold_file, region=region)
    logic.markDone(node, organ)
    with pytest.raises(PHNetError, match=f"region leaves out some or all of {organ}"):
        saved(logic, node, tmp_path / "cases")


def test_saving_again_drops_what_was_renamed_or_unticked(logic, node, tmp_path):
    for name in ("liver", "kidney_left"):
        logic.markDone(node, name)
    assert saved(logic, node, tmp_path / "cases") == ["kidney_left", "liver"]
    logic.markDone(node, "liver", False)
    node.GetSegmentation().GetSegment("kidney_left").SetName("cyst")
    assert saved(logic, node, tmp_path / "cases") == ["cyst"]


def test_a_name_is_refused_for_the_patient_in_it_and_not_for_the_organ(
    logic, threshold_file, tmp_path
):
    files = save(slices(**GEOMETRIES["plain"], PatientID="PANCREAS_0001"), tmp_path / "ct")
    node = logic.segment(volume := host.load_dicom(files), threshold_file)
    volume.SetName("Surname_4711007")
    add_own_segment(node, volume, "pancreas", np.s_[1:3, 5:10, 5:15])
    logic.markDone(node, "pancreas")
    assert saved(logic, node, tmp_path / "cases") == ["pancreas"]
    node.GetSegmentation().GetSegment("pancreas").SetName("Surname_4711007 cyst")
    with pytest.raises(PHNetError, match="give the patient away"):
        saved(logic, node, tmp_path / "cases")


def test_done_and_own_outlast_an_export(logic, node, volume, tmp_path):
    add_own_segment(node, volume, "cyst", np.s_[1:3, 5:10, 5:15])
    logic.markDone(node, "liver")
    logic.wait(logic.startExport(node, volume, path := tmp_path / "a.seg.nrrd", "seg.nrrd"))
    (layer,) = read_layers(path)
    assert [o.name for o in layer.organs if o.label in layer.own] == ["cyst"]
    again = host.load_segmentation(path).GetSegmentation()
    assert [notes.is_done(again.GetSegment(key)) for key in ("liver", "cyst")] == [True, False]


def test_doubt_follows_a_hardened_scan_and_goes_with_its_result(segment_in_panel, volume, view):
    panel, node = segment_in_panel()
    doubt.note_places(node, [("liver", *IN_TOP)], volume)
    moved = host.add_transform(volume).GetTransformToParent().TransformPoint(IN_TOP)
    volume.HardenTransform()
    doubt.visit_next(node)
    assert view.node.GetXYToRAS().MultiplyPoint((150, 150, 0, 1))[:3] == pytest.approx(moved, abs=1)
    slicer.mrmlScene.RemoveNode(node)
    host.settle(panel)
    assert not slicer.util.getNodesByClass("vtkMRMLLabelMapVolumeNode")
    assert not pythonqt.slot_errors
