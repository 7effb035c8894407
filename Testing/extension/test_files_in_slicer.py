"""Slicer's own readers are the oracle for where a voxel lies."""

import nibabel
import numpy as np
import pytest
import slicer
import vtk
from scipy.spatial.transform import Rotation

import host
from phantoms import AXIS_ORDERS, ORGANS, phantom, save_nifti, stored_as, threshold_model
from phnet import Volume, read_volume, segment, write_segmentation

TILT = Rotation.from_euler("xyz", (8, -12, 20), degrees=True).as_matrix()
TILTED, MODEL = phantom((60, 50, 30), (2, 2, 3), TILT), threshold_model()


def as_slicer_reads(path):
    return volume_of(host.load_volume(path))


def volume_of(node):
    node.GetIJKToRASMatrix(matrix := vtk.vtkMatrix4x4())
    return Volume(slicer.util.arrayFromVolume(node), slicer.util.arrayFromVTKMatrix(matrix))


def assert_same_place(ours, theirs):
    ours, theirs = ours.upright(), theirs.upright()
    assert np.array_equal(ours.voxels, theirs.voxels)
    assert np.allclose(ours.ijk_to_ras, theirs.ijk_to_ras, atol=0.02)


@pytest.mark.parametrize("order", AXIS_ORDERS, ids=str)
def test_slicer_overlays_our_output_on_its_input(tmp_path, order):
    path = save_nifti(stored_as(TILTED, *order), tmp_path / "a.nii")
    result = segment(read_volume(path), MODEL)
    write_segmentation(result, tmp_path / "out.nii.gz")
    write_segmentation(result, tmp_path / "out.seg.nrrd")

    node = host.load_volume(path)
    scan, labels = volume_of(node), as_slicer_reads(tmp_path / "out.nii.gz")
    assert_same_place(read_volume(path), scan)
    assert np.allclose(labels.ijk_to_ras, scan.ijk_to_ras, atol=1e-3)
    assert (scan.voxels[labels.voxels == 5] == 200).mean() > 0.95
    segments = host.load_segmentation(tmp_path / "out.seg.nrrd")
    for organ in ORGANS:
        mask = host.segment_mask(segments, organ.name, node)
        assert np.array_equal(mask, labels.voxels == organ.label)


def test_slicer_reads_names_colours_and_codes(tmp_path):
    write_segmentation(segment(phantom(), MODEL), tmp_path / "out.seg.nrrd")
    segments = host.load_segmentation(tmp_path / "out.seg.nrrd").GetSegmentation()
    assert segments.GetSegmentIDs() == ("liver", "kidney_left")
    kidney, tag = segments.GetSegment("kidney_left"), vtk.reference("")
    assert kidney.GetName() == "kidney_left"
    assert np.multiply(kidney.GetColor(), 255) == pytest.approx(ORGANS[1].colour, abs=0.01)
    assert kidney.GetTag("TerminologyEntry", tag)
    assert "~SCT^64033007^Kidney~SCT^7771000^Left~" in str(tag)


def test_slicer_reads_a_result_without_organs(tmp_path):
    air = Volume(np.full((9, 9, 9), -1000, np.int16), np.eye(4))
    write_segmentation(segment(air, MODEL), tmp_path / "out.seg.nrrd")
    assert host.load_segmentation(tmp_path / "out.seg.nrrd").GetSegmentation().GetSegmentIDs() == ()


@pytest.mark.parametrize("sform", ["mirrored", "shifted", "rounded", "sheared", "scaled"])
@pytest.mark.parametrize("codes", [(1, 1), (2, 1), (1, 2), (2, 2), (0, 1), (1, 0), (2, 0)], ids=str)
def test_we_choose_between_sform_and_qform_as_slicer_does(tmp_path, sform, codes):
    scan = phantom((20, 16, 8), (6, 6, 9), TILT)
    image = nibabel.Nifti1Image(scan.voxels.T, None)
    image.set_qform(scan.ijk_to_ras, codes[1])
    other = {
        "mirrored": np.diag([-1, 1, 1, 1]) @ scan.ijk_to_ras,
        "shifted": scan.ijk_to_ras + np.eye(4, k=3) * 30,
        "rounded": scan.ijk_to_ras.round(3),
        "sheared": (np.eye(4) + np.diag([0.2, 0, 0], k=1)) @ scan.ijk_to_ras,
        "scaled": scan.ijk_to_ras @ np.diag([2, 2, 2, 1]),
    }[sform]
    image.header.set_sform(other, codes[0])
    nibabel.save(nibabel.Nifti1Image(image.dataobj, None, image.header), tmp_path / "a.nii")
    slicer_refuses = sform == "sheared" and not codes[1]
    expected = Volume(scan.voxels, other) if slicer_refuses else as_slicer_reads(tmp_path / "a.nii")
    assert_same_place(read_volume(tmp_path / "a.nii"), expected)


@pytest.mark.parametrize("space", ["RAS", "LAS", "left-posterior-superior"])
def test_we_place_a_nrrd_as_slicer_does(tmp_path, space):
    header = (
        f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 3 4\nspace: {space}\nencoding: raw\n"
        "space directions: (0,2,0) (-1,0,0) (0,0,3)\nspace origin: (10,20,30)\n\n"
    )
    (tmp_path / "a.nrrd").write_bytes(header.encode() + bytes(range(24)))
    assert_same_place(read_volume(tmp_path / "a.nrrd"), as_slicer_reads(tmp_path / "a.nrrd"))
