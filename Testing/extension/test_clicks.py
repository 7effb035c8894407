"""Corrections on real segments: where they land, whom they spare, and undo."""

import numpy as np
import pytest
import slicer
import vtk

import host
from dicom_phantoms import GEOMETRIES, save, slices
from host.editing import add_own_segment, erase, paint
from phantoms import AXIS_ORDERS, ball, dice, phantom, stored_as
from phnet import PHNetError
from PHNetSegmentLib import notes, scene
from PHNetSegmentLib.nodes import fill, oriented_image, voxels_of

LIVER, KIDNEY = ball(phantom(), "liver"), ball(phantom(), "kidney_left")
TOP = LIVER & (np.arange(40) >= 25)[:, None, None]  # of the liver, from 10 mm up
IN_TOP, IN_BOTTOM = (24.1, 6.1, 17.1), (24.1, 6.1, -2.9)


@pytest.fixture
def node(logic, volume, threshold_file):
    return logic.segment(volume, threshold_file)


def test_a_click_takes_from_a_neighbour_and_undo_restores_every_voxel(logic, node, volume):
    paint(node, volume, "kidney_left", TOP)
    before = host.all_masks(node, volume)
    logic.correct(node, "liver", add=[IN_TOP])
    liver, kidney = (host.segment_mask(node, name, volume) for name in ("liver", "kidney_left"))
    assert host.segment_at(node, IN_TOP) == ["liver"]
    assert (liver & TOP).sum() > 0.5 * TOP.sum()
    assert dice(kidney & ~LIVER, KIDNEY) > 0.95
    after = host.all_masks(node, volume)
    logic.undo(node)
    assert host.all_masks(node, volume) == before
    logic.redo(node)
    assert host.all_masks(node, volume) == after
    (step,) = logic.corrections.undos[node]
    assert sum(c.gained.nbytes + c.lost.nbytes for c in step.changes) < LIVER.size / 20


def test_a_neighbour_in_another_layer_gives_way_too(logic, node, volume):
    paint(node, volume, "kidney_left", TOP)
    node.GetSegmentation().SeparateSegmentLabelmap("kidney_left")
    before = host.all_masks(node, volume)
    logic.correct(node, "liver", add=[IN_TOP])
    assert host.segment_at(node, IN_TOP) == ["liver"]
    node.GetSegmentation().CollapseBinaryLabelmaps(False)  # as saving does
    logic.undo(node)
    assert host.all_masks(node, volume) == before


@pytest.mark.parametrize("kind", ["done", "own", "own, in the same layer"])
def test_done_organs_and_own_segments_are_never_changed(logic, node, volume, kind):
    erase(node, volume, "liver", TOP)
    patch, name = TOP & (np.arange(100) < 27), "kidney_left" if kind == "done" else "cyst"
    if kind == "done":
        paint(node, volume, name, patch)
        logic.markDone(node, name)
    else:
        add_own_segment(node, volume, name, patch)
    if "same" in kind:
        node.GetSegmentation().CollapseBinaryLabelmaps(False)
    before = host.all_masks(node, volume)
    logic.correct(node, "liver", add=[(20.1, 6.1, 17.1)])
    after = host.all_masks(node, volume)
    assert (after[name] == before[name], after["liver"] == before["liver"]) == (True, False)
    with pytest.raises(PHNetError, match=f"in (your own segment )?{name}"):
        logic.correct(node, "liver", add=[(32, 6, 15)])
    assert host.all_masks(node, volume) == after


def test_neither_a_click_nor_undo_changes_an_organ_that_is_done(logic, node, volume):
    paint(node, volume, "kidney_left", TOP)
    logic.correct(node, "liver", add=[IN_TOP])
    logic.markDone(node, "kidney_left")
    before = host.all_masks(node, volume)
    with pytest.raises(PHNetError, match="kidney_left is marked as done"):
        logic.undo(node)
    with pytest.raises(PHNetError, match="kidney_left is marked as done"):
        logic.correct(node, "kidney_left", remove=[(-26, -8, -10)])
    assert host.all_masks(node, volume) == before
    logic.markDone(node, "kidney_left", False)
    logic.undo(node)
    assert host.segment_at(node, IN_TOP) == ["kidney_left"]


def test_edits_by_hand_outlast_clicks_and_undo(logic, node, volume):
    erase(node, volume, "liver", TOP)
    logic.correct(node, "liver", add=[IN_TOP])
    paint(node, volume, "liver", far := np.s_[2:4, 60:64, 60:64])
    logic.undo(node)
    assert host.segment_mask(node, "liver", volume)[far].all()
    assert host.segment_at(node, IN_TOP) == []

    paint(node, volume, "kidney_left", TOP)
    before = host.all_masks(node, volume)
    with pytest.raises(PHNetError, match="edited by other means"):
        logic.redo(node)
    assert host.all_masks(node, volume) == before


def test_an_earlier_click_holds_unless_the_user_has_overruled_it(logic, node, volume):
    logic.correct(node, "liver", remove=[IN_TOP])
    erase(node, volume, "liver", LIVER)
    logic.correct(node, "liver", add=[IN_BOTTOM])
    assert [host.segment_at(node, at) for at in (IN_TOP, IN_BOTTOM)] == [[], ["liver"]]
    logic.correct(node, "kidney_left", add=[(28, 6, -3)])
    assert host.segment_at(node, IN_BOTTOM) == ["liver"]

    erase(node, volume, "liver", LIVER)
    logic.correct(node, "liver", add=[IN_TOP])
    assert [click.add for click in notes.clicks(node.GetSegmentation().GetSegment("liver"))] == [
        True
    ]


def test_quick_clicks_land_in_order_on_the_segment_as_it_is_then(logic, node, volume):
    erase(node, volume, "liver", TOP)
    logic.startCorrection(node, "liver", [IN_TOP], True)
    paint(node, volume, "kidney_left", TOP)  # while the worker has the click
    last = logic.startCorrection(node, "liver", [IN_BOTTOM], False)
    logic.startCorrection(node, "kidney_left", [(-26, -8, -10)], False)
    logic.undo(node)  # before that one has landed
    logic.wait(last)
    places = IN_TOP, IN_BOTTOM, (-26, -8, -10)
    assert [host.segment_at(node, at) for at in places] == [["liver"], [], ["kidney_left"]]
    assert (logic.job, len(logic.corrections.undos[node])) == (None, 2)


def test_a_click_that_can_do_nothing_says_why(logic, node):
    with pytest.raises(PHNetError, match="outside the scan"):
        logic.correct(node, "liver", add=[(0, 0, 500)])
    job = logic.wait(logic.startCorrection(node, "liver", [IN_TOP], True))
    assert job.summary == "That place is in liver already."
    assert not logic.corrections.can_undo(node)


@pytest.mark.parametrize(
    ("geometry", "transform"),
    [("tilted and uneven", None), ("tilted", "linear"), ("prone", "warped")],
)
def test_clicks_land_true_on_any_scan(logic, threshold_file, tmp_path, geometry, transform):
    volume = host.load_dicom(save(slices(**GEOMETRIES[geometry]), tmp_path / "ct"))
    to_world = vtk.vtkGeneralTransform()
    if transform:
        host.add_transform(volume, transform == "warped").GetTransformToWorld(to_world)
    node = logic.segment(volume, threshold_file)
    layer = voxels_of(image := node.GetBinaryLabelmapInternalRepresentation("liver"))
    layer.voxels[len(layer.voxels) * 2 // 3 :] = 0
    image.Modified()
    before, place = layer.voxels.copy(), to_world.TransformPoint((24, 6, 20))
    assert host.segment_at(node, place) == []
    logic.correct(node, "liver", add=[place])
    assert host.segment_at(node, place) == ["liver"]
    after = voxels_of(image)
    assert dice(after.voxels == 5, ball(after, "liver")) > dice(before == 5, ball(layer, "liver"))
    logic.undo(node)
    assert np.array_equal(voxels_of(image).voxels[after.grid.box_covering(layer.grid)], before)
    assert np.count_nonzero(voxels_of(image).voxels) == np.count_nonzero(before)


@pytest.mark.parametrize("lattice", ["turned", "coarser", "empty"])
def test_a_segment_from_elsewhere_is_corrected_on_its_own_voxels(logic, volume, lattice):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    scene.set_source_volume(node, volume)
    node.GetSegmentation().AddEmptySegment("mass", "mass")
    image = node.GetBinaryLabelmapInternalRepresentation("mass")
    given = (
        stored_as(phantom(), *AXIS_ORDERS[29])
        if lattice == "turned"
        else phantom((50, 42, 26), (2.3, 2.3, 3))
    )
    if lattice != "empty":
        mask = ball(given, "kidney_left").astype(np.uint8)
        image.ShallowCopy(fill(oriented_image(given.grid), mask))
    logic.correct(node, "mass", add=[(24, 6, 8)])
    found = voxels_of(image)
    assert host.segment_at(node, (24, 6, 8)) == ["mass"]
    assert dice((found.voxels > 0) & ~ball(found, "kidney_left"), ball(found, "liver")) > 0.5
    assert lattice == "empty" or found.grid.matches(given.grid)
    logic.undo(node)
    assert found.voxels.sum() == (0 if lattice == "empty" else mask.sum())


def test_an_organ_that_was_not_found_can_be_clicked_in(logic, volume, threshold_file):
    slicer.util.arrayFromVolume(volume)[LIVER] = 80
    node = logic.segment(volume, threshold_file)
    assert node.GetSegmentation().GetSegmentIDs() == ("kidney_left",)
    logic.correct(node, "liver", add=[(24, 6, 8)])
    assert dice(host.segment_mask(node, "liver", volume), LIVER) > 0.5
    assert "10200004" in notes.tag(node.GetSegmentation().GetSegment("liver"), "TerminologyEntry")


def test_the_scan_is_sent_only_when_the_worker_lacks_it(logic, node, volume, monkeypatch):
    kinds, send = [], type(logic.worker).send
    monkeypatch.setattr(type(logic.worker), "send", lambda w, m: kinds.append(m.kind) or send(w, m))
    logic.correct(node, "liver", remove=[IN_TOP])
    slicer.util.arrayFromVolumeModified(volume)
    logic.correct(node, "liver", add=[IN_TOP])
    logic.worker.process.kill()
    logic.worker.process.wait()
    logic.correct(node, "liver", remove=[IN_BOTTOM])
    assert kinds == ["correct", "hold", "correct", "hold", "correct"]
    assert host.segment_at(node, IN_BOTTOM) == []


@pytest.mark.parametrize("gone", ["scan", "segmentation", "segment", "scene"])
def test_a_click_whose_target_has_gone_is_dropped(logic, node, volume, gone):
    jobs = [logic.startCorrection(node, "liver", [at], False) for at in (IN_TOP, IN_BOTTOM)]
    {
        "scan": lambda: slicer.mrmlScene.RemoveNode(volume),
        "segmentation": lambda: slicer.mrmlScene.RemoveNode(node),
        "segment": lambda: node.GetSegmentation().RemoveSegment("liver"),
        "scene": lambda: slicer.mrmlScene.Clear(False),
    }[gone]()
    while logic.job:
        logic.poll()
    assert all(job.summary for job in jobs)
    assert not logic.corrections.can_undo(node)
