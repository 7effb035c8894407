"""The panel's Export: the segments as they are now, through the engine's writers."""

import csv

import numpy as np
import pydicom
import pytest
import qt
import slicer
from vtk.util.numpy_support import vtk_to_numpy

import host
from dicom_phantoms import GEOMETRIES, save, slices
from host import pythonqt
from host.editing import add_own_segment
from phantoms import ball, dice, ras_of_voxels
from phnet import PHNetError, Volume, load_model, measure, read_volume, segment
from PHNetSegmentLib.nodes import grid_of


def export(logic, node, volume, path, format):
    logic.wait(logic.startExport(node, volume, path, format))
    table = path.with_name("out.volumes.csv").read_text("utf-8-sig")
    path.with_name("out.volumes.csv").unlink()
    return {row["organ"]: float(row["volume_ml"]) for row in csv.DictReader(table.splitlines())}


def node_ids():
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def erase_the_livers_top(node):
    labelmap = node.GetBinaryLabelmapInternalRepresentation("liver")
    voxels = vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(
        labelmap.GetDimensions()[::-1]
    )
    voxels[-6:] = 0
    labelmap.Modified()


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_the_panel_and_the_command_agree_on_volumes(logic, threshold_file, tmp_path, geometry):
    folder = save(slices(**GEOMETRIES[geometry]), tmp_path / "ct")
    scan, volume = read_volume(folder), host.load_dicom(folder)
    rows = measure(scan, segment(scan, load_model(threshold_file)))
    node = logic.segment(volume, threshold_file)
    for format in ("seg.nrrd", "seg.dcm", "rtstruct.dcm"):
        volumes = export(logic, node, volume, tmp_path / f"out.{format}", format)
        assert volumes == pytest.approx({row.organ: row.volume_ml for row in rows}, rel=0.01)
    assert read_volume(tmp_path / "out.seg.nrrd").grid.matches(scan.grid)


def test_a_tilted_scans_segments_lie_true_in_a_frame_that_can_be_painted_in(
    logic, threshold_file, tmp_path
):
    volume = host.load_dicom(save(slices(**GEOMETRIES["tilted and uneven"]), tmp_path / "ct"))
    node = logic.segment(volume, threshold_file)
    assert volume.GetParentTransformNode() is not None
    assert node.GetParentTransformNode() is None
    labelmap = node.GetBinaryLabelmapInternalRepresentation("liver")
    grid, labels = grid_of(labelmap), vtk_to_numpy(labelmap.GetPointData().GetScalars())
    assert grid.voxel_ml == pytest.approx(np.prod(labelmap.GetSpacing()) / 1000)  # no shear
    found = Volume(labels.reshape(grid.shape), grid.ijk_to_ras)
    assert dice(found.voxels == 5, ball(found, "liver")) > 0.93


def test_codes_and_makers_survive_a_file_and_an_export(logic, threshold_file, tmp_path):
    volume = host.load_dicom(save(slices(), tmp_path / "ct"))
    node = logic.segment(volume, threshold_file)
    add_own_segment(node, volume, "mass", np.s_[1:3, 5:10, 5:15])
    tag = "a~SCT^49755003^Morphologically Altered Structure~SCT^4147007^Mass~^^~b~SCT^64033007^Kidney~SCT^7771000^Left"  # noqa: E501
    node.GetSegmentation().GetSegment("mass").SetTag("TerminologyEntry", tag)
    export(logic, node, volume, tmp_path / "out.seg.nrrd", "seg.nrrd")
    again = host.load_segmentation(tmp_path / "out.seg.nrrd")
    export(logic, again, volume, tmp_path / "out.seg.dcm", "seg.dcm")
    liver, _, mass = pydicom.dcmread(tmp_path / "out.seg.dcm").SegmentSequence
    assert (liver.SegmentAlgorithmType, mass.SegmentAlgorithmType) == ("SEMIAUTOMATIC", "MANUAL")
    assert mass.SegmentedPropertyCategoryCodeSequence[0].CodeValue == "49755003"
    assert mass.AnatomicRegionSequence[0].AnatomicRegionModifierSequence[0].CodeMeaning == "Left"


def test_corrections_and_own_segments_are_exported(logic, threshold_file, tmp_path):
    volume = host.load_dicom(save(slices(), tmp_path / "ct"))
    node = logic.segment(volume, threshold_file)
    before = host.segment_mask(node, "liver", volume)
    erase_the_livers_top(node)
    own = add_own_segment(node, volume, "my/cyst", np.s_[1:3, 5:10, 5:15])
    liver, nodes = host.segment_mask(node, "liver", volume), node_ids()
    assert 0 < liver.sum() < before.sum()

    volumes = export(logic, node, volume, tmp_path / "out.nii.gz", "nii.gz")
    labels = read_volume(tmp_path / "out.nii.gz").voxels
    assert np.array_equal(labels == 5, liver)
    assert np.array_equal(labels == 1, own)
    assert volumes["my/cyst"] == pytest.approx(100 * 1.1 * 2 / 1000)
    export(logic, node, volume, tmp_path / "out.seg.dcm", "seg.dcm")
    segments = pydicom.dcmread(tmp_path / "out.seg.dcm").SegmentSequence
    assert [s.SegmentAlgorithmType for s in segments] == [
        "SEMIAUTOMATIC",
        "SEMIAUTOMATIC",
        "MANUAL",
    ]
    assert segments[0].SegmentedPropertyTypeCodeSequence[0].CodeValue == "10200004"
    assert node_ids() == nodes


def test_overlapping_segments_lose_no_voxel(logic, threshold_file, tmp_path):
    volume = host.load_dicom(save(slices(), tmp_path / "ct"))
    node = logic.segment(volume, threshold_file)
    masks = {"../lesion": add_own_segment(node, volume, "../lesion", np.s_[18:22, 45:55, 35:45])}
    masks["liver"] = host.segment_mask(node, "liver", volume)
    assert (masks["liver"] & masks["../lesion"]).any()

    with pytest.raises(PHNetError, match="overlap"):
        export(logic, node, volume, tmp_path / "out.nii.gz", "nii.gz")
    for format in ("seg.nrrd", "seg.dcm"):
        export(logic, node, volume, tmp_path / f"out.{format}", format)
    export(logic, node, volume, tmp_path / "out", "organs")
    again = host.load_segmentation(tmp_path / "out.seg.nrrd")
    for name, file in (("liver", "liver"), ("../lesion", "_._lesion")):
        assert np.array_equal(host.segment_mask(again, name, volume), masks[name])
        assert np.array_equal(read_volume(tmp_path / f"out/{file}.nii.gz").voxels, masks[name])
    everything = (
        sum(mask.sum() for mask in masks.values())
        + host.segment_mask(node, "kidney_left", volume).sum()
    )
    assert pydicom.dcmread(tmp_path / "out.seg.dcm").pixel_array.sum() == everything


@pytest.mark.parametrize("warped", [False, True])
def test_segments_are_exported_where_they_are_shown(
    logic, volume, threshold_file, tmp_path, warped
):
    node = logic.segment(volume, threshold_file)
    to_world = host.add_transform(node, warped).GetTransformToParent()
    volume.SetOrigin(np.add(volume.GetOrigin(), (40, -70, 200)))
    export(logic, node, volume, tmp_path / "out.nii.gz", "nii.gz")
    labels = read_volume(tmp_path / "out.nii.gz")
    centre = ras_of_voxels(labels)[labels.voxels == 5].mean(axis=0)
    assert centre == pytest.approx(to_world.TransformPoint((24, 6, 8)), abs=0.7)
    if warped:
        with pytest.raises(PHNetError, match="Harden it"):
            logic.correct(node, "liver", remove=[centre])
    else:
        logic.correct(node, "liver", remove=[centre])
        assert host.segment_at(node, centre) == []


def test_an_export_that_would_be_wrong_is_refused(logic, threshold_file, phantom_file, tmp_path):
    from_file = host.load_volume(phantom_file)
    from_file.AddDefaultStorageNode(str(phantom_file))
    node = logic.segment(from_file, threshold_file)
    with pytest.raises(PHNetError, match="DICOM database"):
        logic.startExport(node, from_file, tmp_path / "out.seg.dcm", "seg.dcm")
    with pytest.raises(PHNetError, match="ever written over"):
        logic.startExport(node, from_file, phantom_file, "nii.gz", overwrite=True)
    moved = host.load_dicom(save(slices(), tmp_path / "ct"))
    with pytest.raises(PHNetError, match="not made on the scan"):
        logic.startExport(node, moved, tmp_path / "out.seg.dcm", "seg.dcm")
    node.GetSegmentation().GetSegment("kidney_left").SetName("kidney_right")
    with pytest.raises(PHNetError, match="kidney_right says left"):
        logic.startExport(node, from_file, tmp_path / "out.seg.nrrd", "seg.nrrd")
    moved.SetOrigin(0, 0, 0)
    with pytest.raises(PHNetError, match="moved since"):
        export(
            logic, logic.segment(moved, threshold_file), moved, tmp_path / "out.seg.dcm", "seg.dcm"
        )


def test_the_export_button(open_panel, phantom_file, threshold_file, tmp_path, monkeypatch):
    volume, panel = host.load_volume(phantom_file), open_panel()
    assert not panel.ui.exportFold.visible
    panel.logic.segment(volume, threshold_file)
    host.settle(panel)
    panel.ui.exportFold.collapsed = False
    pythonqt.QFileDialog.answer = str(tmp_path / "typed")
    pythonqt.press(panel.ui.exportButton)
    pythonqt.run_until(lambda: panel.ui.exportButton.enabled)
    assert panel.ui.exportLabel.text == "Wrote typed.seg.nrrd and typed.volumes.csv."

    questions = []
    monkeypatch.setattr(  # which answers no
        slicer.util, "confirmOkCancelDisplay", lambda *text, **how: questions.append((*text, how))
    )
    pythonqt.press(panel.ui.exportButton)
    question = "Replace typed.seg.nrrd and typed.volumes.csv?", {"textFormat": qt.Qt.PlainText}
    assert (questions, panel.logic.job) == ([question], None)
