"""Reading segmentations. Slicer's own library writes the files."""

from dataclasses import replace

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from phantoms import AXIS_ORDERS, ORGANS, phantom, save_nifti, stored_as
from phnet import PHNetError, Segmentation, Volume, measure, read_layers, write_segmentation
from phnet.io.seg_nrrd import read_organs
from phnet.organs import organ_named

TILT = Rotation.from_euler("xyz", (8, -12, 20), degrees=True).as_matrix()
SCAN = phantom((12, 10, 8), (1.3, 0.9, 2.5), TILT)
LABELS = np.zeros((8, 10, 12), np.uint8)
LABELS[2:6, 3:7, 4:9] = np.random.default_rng(0).choice([0, 5, 200], (4, 4, 5))
RESULT = Segmentation(LABELS, SCAN.ijk_to_ras, ORGANS)

SLICER_WRITES = """
import sys, numpy as np, host
host.install()
import slicer, vtk
from vtk.util.numpy_support import numpy_to_vtk
from pathlib import Path

folder = Path(sys.argv[1])
scan = host.load_volume(folder / "scan.nii")
labels = np.load(folder / "labels.npy")
one = np.zeros_like(labels)
one[3, 4, 5] = 1
files = {
    "none": [],
    "empty": [("liver", 0 * labels), ("spleen", 0 * labels)],
    "voxel": [("seed", one)],
    "layers": [
        ("lesion", labels == 5),
        ("Leberl\\u00e4sion \\u809d: a|b=c", labels == 200),
        ("nothing", 0 * labels),
        ("lesion", labels > 0),
    ],
}
for file, segments in files.items():
    for crop in (False, True):
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
        if file != "none":
            node.SetReferenceImageGeometryParameterFromVolumeNode(scan)
        for name, mask in segments:
            segment = slicer.vtkSegment()
            segment.SetName(name)
            segment.SetColor(0.2, 0.4, 1)
            image, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
            if mask.any():
                scan.GetIJKToRASMatrix(matrix)
                image.SetDimensions(mask.shape[::-1])
                image.SetImageToWorldMatrix(matrix)
                image.GetPointData().SetScalars(numpy_to_vtk(mask.astype("u1").ravel(), deep=True))
            segment.AddRepresentation("Binary labelmap", image)
            assert node.GetSegmentation().AddSegment(segment)
        storage = slicer.vtkMRMLSegmentationStorageNode()
        storage.SetFileName(str(folder / f"{file}-{crop}.seg.nrrd"))
        storage.SetCropToMinimumExtent(crop)
        assert storage.WriteData(node)
"""


@pytest.fixture(scope="module")
def by_slicer(python, root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("slicer")
    save_nifti(SCAN, folder / "scan.nii")
    np.save(folder / "labels.npy", LABELS)
    done = python("-c", SLICER_WRITES, folder, cwd=root / "Testing")
    assert done.returncode == 0, done.stderr
    return folder


def masks(path, **options):
    layers = [layer.on(SCAN.grid) for layer in read_layers(path, **options)]
    return [(o.name, layer.voxels == o.label) for layer in layers for o in layer.organs]


@pytest.mark.parametrize("cropped", [False, True])
def test_slicers_layers_keep_every_segment_and_its_name(by_slicer, cropped):
    path = by_slicer / f"layers-{cropped}.seg.nrrd"
    found = dict(masks(path))
    expected = {
        "lesion": LABELS == 5,
        "Leberläsion 肝: a|b=c": LABELS == 200,
        "nothing": LABELS == 1,
        "lesion_2": LABELS > 0,
    }
    assert found.keys() == expected.keys()
    assert all(np.array_equal(found[name], expected[name]) for name in expected)
    assert [name for name, _ in masks(path, unique_names=False)].count("lesion") == 2
    assert [organ.name for organ in read_organs(path)] == [*list(expected)[:3], "lesion"]
    first, _ = read_layers(path)
    assert first.voxels.shape == ((4, 4, 5) if cropped else LABELS.shape)
    assert first.organs[0].colour == (51, 102, 255)


@pytest.mark.parametrize("cropped", [False, True])
def test_slicers_smallest_files_are_read(by_slicer, cropped):
    assert masks(by_slicer / f"none-{cropped}.seg.nrrd") == []
    empty = masks(by_slicer / f"empty-{cropped}.seg.nrrd")
    assert [(name, mask.any()) for name, mask in empty] == [("liver", False), ("spleen", False)]
    ((_, seed),) = masks(by_slicer / f"voxel-{cropped}.seg.nrrd")
    assert np.argwhere(seed).tolist() == [[3, 4, 5]]


@pytest.mark.parametrize("ending", ["nii", "nii.gz", "seg.nrrd"])
def test_our_own_results_come_back_whole(tmp_path, ending):
    write_segmentation(RESULT, tmp_path / f"mask.{ending}")
    (layer,) = read_layers(tmp_path / f"mask.{ending}")
    assert layer.organs == ORGANS
    assert np.array_equal(layer.on(SCAN.grid).voxels, LABELS)


@pytest.mark.parametrize("ending", ["nii.gz", "nrrd", "mha"])
def test_a_plain_label_map_gets_numbered_names(tmp_path, ending):
    image = nibabel.Nifti1Image(LABELS.T.astype(np.float32), SCAN.ijk_to_ras)
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"<of another tool>"))
    nibabel.save(image, path := tmp_path / "mask.nii.gz")
    if ending != "nii.gz":
        SimpleITK.WriteImage(SimpleITK.ReadImage(path), path := tmp_path / f"mask.{ending}")
    found = dict(masks(path))
    assert list(found) == ["label_5", "label_200"]
    assert np.array_equal(found["label_200"], LABELS == 200)


@pytest.mark.parametrize(
    ("value", "cause"), [(256, "0 to 256"), (-1, "-1 to 200"), (0.5, "fractions"), (np.nan, "nan")]
)
def test_what_is_no_label_is_refused(tmp_path, value, cause):
    voxels = LABELS.astype(np.float32)
    voxels[0, 0, 0] = value
    with pytest.raises(PHNetError, match=rf"mask\.nii: .*{cause}"):
        read_layers(save_nifti(Volume(voxels, SCAN.ijk_to_ras), tmp_path / "mask.nii"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (b"LabelValue:=200", b"LabelValue:=300", "'kidney_left' is 300, not one of 1 to 255"),
        (b"Segment1_Layer:=0", b"Segment1_Layer:=1", "no layer 1"),
    ],
)
def test_a_segment_that_cannot_be_held_is_named(tmp_path, old, new, cause):
    write_segmentation(RESULT, path := tmp_path / "mask.seg.nrrd")
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(PHNetError, match=cause):
        read_layers(path)


@given(st.sampled_from(AXIS_ORDERS), st.integers(0, 2), st.integers(0, 3))
def test_any_axis_order_crop_and_padding_lands_on_the_scan(order, crop, pad):
    part = RESULT.cropped((slice(crop, None), slice(None, 10 - crop), slice(crop, None)))
    shifted = part.ijk_to_ras @ nibabel.affines.from_matvec(np.eye(3), [-pad] * 3)
    stored = stored_as(Volume(np.pad(part.voxels, pad), shifted.round(4)), *order)
    moved = Segmentation(stored.voxels, stored.ijk_to_ras, ORGANS).on(SCAN.grid)
    assert np.array_equal(moved.voxels, LABELS)
    assert np.array_equal(moved.ijk_to_ras, SCAN.ijk_to_ras)


@pytest.mark.parametrize(
    ("steps", "shift", "cause"),
    [
        (np.eye(3), (0.5, 0, 0), "another origin"),
        (np.diag([1, 1, 1.05]), (0, 0, 0), "spacing"),
        (np.diag([2, 1, 1]), (0, 0, 0), "spacing"),
        (TILT, (0, 0, 0), "direction"),
        (np.eye(3), (0, 0, 3), "outside the scan"),
    ],
)
def test_a_real_mismatch_is_refused(steps, shift, cause):
    matrix = SCAN.ijk_to_ras @ nibabel.affines.from_matvec(steps, shift)
    with pytest.raises(PHNetError, match=f"the mask is 12x10x8, the scan 12x10x8.*{cause}"):
        Segmentation(LABELS, matrix, ORGANS).on(SCAN.grid)


def test_relabelling_merges_renumbers_and_drops():
    both = organ_named("both", 9)
    merged = RESULT.relabelled({5: both, 200: both})
    assert merged.organs == (both,)
    assert np.array_equal(merged.voxels, 9 * (LABELS > 0))
    assert np.array_equal(RESULT.only(["Left Kidney"]).voxels, 200 * (LABELS == 200))


def test_an_organ_that_a_region_cut_is_still_cut_in_its_file(tmp_path):
    write_segmentation(replace(RESULT, cut=frozenset({200})), tmp_path / "a.seg.nrrd")
    (read,) = read_layers(tmp_path / "a.seg.nrrd")
    rows = measure(SCAN, read.on(SCAN.grid))
    assert [(row.organ, row.status) for row in rows] == [("liver", "whole"), ("kidney_left", "cut")]
