import json

import numpy as np
import pytest
import SimpleITK

from phantoms import AXIS_ORDERS, save_nifti, stored_as
from phnet import PHNetError, Volume, read_volume
from phnet_train.data.check import check
from phnet_train.data.dataset import open_dataset
from phnet_train.workplace import working_in


def first_mask(folder):
    dataset = open_dataset(folder)
    return dataset.read(dataset.cases("Tr")[0]).mask


@pytest.mark.parametrize(
    "change",
    [
        lambda mask: stored_as(mask, *AXIS_ORDERS[37]),
        lambda mask: Volume(mask.voxels.astype(np.float32), mask.ijk_to_ras),
        lambda mask: Volume(mask.voxels, mask.ijk_to_ras + np.eye(4, k=3) * 0.01),
    ],
    ids=["another axis order", "floats", "rounding"],
)
def test_a_mask_saved_another_way_is_the_same_mask(dataset, change):
    expected, path = first_mask(dataset), dataset / "labelsTr/case_0.nii.gz"
    save_nifti(change(read_volume(path)), path)
    assert np.array_equal(first_mask(dataset).voxels, expected.voxels)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda mask: Volume(mask.voxels[:-2], mask.ijk_to_ras), "40x32x22, the scan 40x32x24"),
        (lambda mask: Volume(mask.voxels, mask.ijk_to_ras + np.eye(4, k=3) * 9), "another origin"),
        (lambda mask: Volume(mask.voxels / 2, mask.ijk_to_ras), r"no organ: \[2.5, 100.0\]"),
    ],
)
def test_a_wrong_mask_is_named(dataset, change, cause):
    path = dataset / "labelsTr/case_0.nii.gz"
    save_nifti(change(read_volume(path)), path)
    with pytest.raises(PHNetError, match=f"case_0.*{cause}"):
        first_mask(dataset)


def test_descriptions_and_folders_as_people_save_them(dataset):
    expected = open_dataset(dataset)
    values = json.loads((dataset / "dataset.json").read_text())
    values["labels"] = {str(label): name for name, label in values["labels"].items()}
    (dataset / "dataset.json").write_text(json.dumps(values), encoding="utf-8-sig")
    (dataset / "imagesTr/._case_0_0000.nii.gz").write_text("from macOS")
    assert open_dataset(dataset) == expected
    assert [case.name for case in expected.cases("Tr")] == ["case_0", "case_1", "case_2"]


def test_every_unpaired_file_is_listed(dataset):
    (dataset / "labelsTr/case_0.nii.gz").unlink()
    (dataset / "imagesTr/case_2_0000.nii.gz").unlink()
    with pytest.raises(PHNetError, match=r"case_0 has no mask.*\ncase_2 has no scan"):
        open_dataset(dataset).cases("Tr")


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"channel_names": {"0": "CT"}, "labels": 3}'])
def test_a_wrong_description_is_named(dataset, text):
    (dataset / "dataset.json").write_text(text)
    with pytest.raises(PHNetError, match=r"dataset\.json"):
        open_dataset(dataset)


def test_the_decathlons_layout_gives_the_same_cases(dataset):
    expected = first_mask(dataset)
    for path in (dataset / "imagesTr").iterdir():
        path.rename(path.with_name(path.name.replace("_0000", "")))
    labels = {"0": "background", "5": "liver", "200": "kidney_left"}
    others = "name description reference licence release tensorImageSize numTraining training test"
    values = dict.fromkeys(others.split(), "") | {"modality": {"0": "CT"}, "labels": labels}
    (dataset / "dataset.json").write_text(json.dumps(values))
    assert np.array_equal(first_mask(dataset).voxels, expected.voxels)
    assert first_mask(dataset).organs == expected.organs


def test_scans_whose_detached_headers_are_alike_are_told_apart(tmp_path):
    for case, hu in (("a", 0), ("b", 30)):
        scan = SimpleITK.GetImageFromArray(np.full((8, 8, 8), hu, np.int16))
        scan[0, :, :] = -1000
        (tmp_path / "set" / case / "segmentations").mkdir(parents=True)
        SimpleITK.WriteImage(scan, tmp_path / "set" / case / "ct.mhd")
        SimpleITK.WriteImage(scan >= 0, tmp_path / "set" / case / "segmentations/liver.mhd")
    with working_in(tmp_path / "run") as cache:
        facts = check(open_dataset(tmp_path / "set"), cache)
    assert [case.labelled_range for case in facts.values()] == [(0, 0), (30, 30)]
