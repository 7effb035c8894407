"""The logic, with the real worker process and the real scene."""

import re
import sys
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
import slicer
import vtk

import host
import PHNetSegment
from host.slice_view import SliceView
from phantoms import AXIS_ORDERS, ORGANS, dice, phantom, save_nifti, stored_as, untrained_eptnet
from phnet import PHNetError, load_model, segment
from phnet.model.file import save_model
from PHNetSegmentLib import views, volumes


def finish(logic):
    while logic.job:
        logic.poll()


def assert_on_the_balls(node, volume):
    voxels = slicer.util.arrayFromVolume(volume)
    for name, hu in (("liver", 200), ("kidney_left", -200)):
        assert dice(host.segment_mask(node, name, volume), voxels == hu) > 0.95


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


@pytest.mark.parametrize("order", AXIS_ORDERS[::7], ids=str)
def test_segments_lie_on_the_volume(logic, threshold_file, tmp_path, order):
    volume = host.load_volume(save_nifti(stored_as(phantom(), *order), tmp_path / "a.nii"))
    node = logic.segment(volume, threshold_file)
    assert_on_the_balls(node, volume)
    assert node.GetSegmentCenterRAS("kidney_left") == pytest.approx((-26, -8, -10), abs=2)


def test_segments_are_named_coloured_and_coded_and_share_a_layer(logic, volume, threshold_file):
    segments = logic.segment(volume, threshold_file).GetSegmentation()
    assert segments.GetNumberOfLayers() == 1
    liver, tag = segments.GetSegment("liver"), vtk.reference("")
    assert (liver.GetName(), liver.GetLabelValue()) == ("liver", 5)
    assert np.multiply(liver.GetColor(), 255) == pytest.approx(ORGANS[0].colour)
    assert liver.GetTag("TerminologyEntry", tag)
    assert "~SCT^10200004^Liver~" in str(tag)


@pytest.mark.parametrize("warped", [False, True])
def test_segments_follow_the_volumes_transform(logic, volume, threshold_file, warped):
    transform = host.add_transform(volume, warped)
    middle = volumes.as_shown(volume)[0].ijk_to_ras @ (49.5, 41.5, 19.5, 1)
    assert middle[:3] == pytest.approx((40, -70, 200), abs=4 if warped else 1e-3)
    node = logic.segment(volume, threshold_file)
    assert node.GetParentTransformNode() is transform
    assert_on_the_balls(node, volume)


def test_segmenting_again_keeps_the_earlier_result_and_the_worker(logic, volume, threshold_file):
    first = logic.segment(volume, threshold_file)
    process = logic.worker.process
    first.GetSegmentation().GetSegment("liver").SetName("edited")
    second = logic.segment(volume, threshold_file)
    assert segmentations() == [first, second]
    assert first.GetSegmentation().GetSegment("liver").GetName() == "edited"
    assert (first.GetDisplayVisibility(), second.GetDisplayVisibility()) == (0, 1)
    assert logic.worker.process is process


def test_a_slice_view_shows_the_liver_on_the_patients_right(logic, volume, threshold_file):
    view = SliceView("Red", "Axial", size=200)
    view.node.SetFieldOfView(150, 150, 1)
    view.node.JumpSliceByOffsetting(0, 0, 500)
    views.show(logic.segment(volume, threshold_file), volume)
    pixels = view.picture().astype(int)
    view.close()
    _, columns = np.nonzero(pixels[..., 0] > pixels[..., 2] + 40)  # the liver is orange
    assert len(columns) > 500
    assert columns.mean() == pytest.approx(100 - 24 * 200 / 150, abs=2)


def test_the_engines_refusal_reaches_the_caller(logic, volume, threshold_file):
    slicer.util.arrayFromVolume(volume)[:] += 1024
    with pytest.raises(PHNetError, match="Hounsfield"):
        logic.segment(volume, threshold_file)
    assert segmentations() == []


def test_a_scan_without_organs_adds_no_node(logic, volume, threshold_file):
    slicer.util.arrayFromVolume(volume)[:] = -1000
    assert logic.segment(volume, threshold_file) is None
    assert segmentations() == []


@pytest.mark.parametrize(
    ("disturb", "summary"),
    [
        (lambda volume: slicer.mrmlScene.RemoveNode(volume), "removed"),
        (lambda volume: slicer.util.arrayFromVolumeModified(volume), "changed"),
        (lambda volume: slicer.mrmlScene.Clear(False), "Cancelled"),
    ],
)
def test_a_result_whose_scan_has_gone_is_dropped(logic, volume, threshold_file, disturb, summary):
    job = logic.start(volume, threshold_file)
    disturb(volume)
    finish(logic)
    assert summary in job.summary
    assert segmentations() == []


def test_a_dead_worker_is_reported_and_replaced(logic, volume, threshold_file):
    job = logic.start(volume, threshold_file)
    logic.worker.process.kill()
    finish(logic)
    assert job.failed
    assert "stopped" in job.summary
    assert_on_the_balls(logic.segment(volume, threshold_file), volume)


def test_the_modules_own_test_passes(logic, sample_file, monkeypatch):
    samples = SimpleNamespace(downloadSample=lambda name: host.load_volume(sample_file))
    monkeypatch.setitem(sys.modules, "SampleData", samples)
    lent = SimpleNamespace(segment=logic.segment, cleanup=Mock())  # with the worker that is warm
    monkeypatch.setattr("PHNetSegmentLib.logic.PHNetSegmentLogic", lambda: lent)
    PHNetSegment.PHNetSegmentTest().runTest()
    assert (len(segmentations()), lent.cleanup.call_count) == (1, 1)


def test_an_eptnet_segments_in_slicer_as_it_does_in_python(logic, volume, tmp_path):
    model = untrained_eptnet()
    model.network.heads[0].bias.data[:] = 0  # so that the untrained network calls something liver
    save_model(model, path := tmp_path / "model.safetensors")
    expected = segment(phantom(), load_model(path)).mask("liver")
    assert dice(host.segment_mask(logic.segment(volume, path), "liver", volume), expected) > 0.99


def test_the_manuals_example_runs(
    logic, volume, threshold_file, root, tmp_path, monkeypatch, capsys
):
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (root / "docs/slicer.md").read_text())
    monkeypatch.setattr(slicer.util, "getModuleLogic", {"PHNetSegment": logic}.get)
    monkeypatch.setattr(logic, "segment", partial(logic.segment, model=threshold_file))
    monkeypatch.chdir(tmp_path)
    exec(example, {"slicer": slicer, "volumeNode": volume})
    assert float(capsys.readouterr().out) == pytest.approx(4 / 3 * np.pi * 1.8**3, rel=0.05)
    assert (tmp_path / "organs.seg.nrrd").exists()
    assert len(list(tmp_path.glob("cases/*/segmentations/liver.nii.gz"))) == 1
