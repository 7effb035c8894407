import json
from dataclasses import astuple

import nibabel
import numpy as np
import pytest

from phantoms import AXIS_ORDERS, ORGANS, stored_as
from phnet import Segmentation, Volume, measure, write_segmentation
from phnet.organs import organ_named


@pytest.mark.parametrize("order", AXIS_ORDERS[::11], ids=str)
def test_volume_mean_and_extent_of_a_box(order):
    matrix, labels = np.diag([0.5, 2, 3, 1]), np.zeros((8, 9, 30), np.uint8)
    labels[2:4, 1:6, 5:25] = 5  # 6 mm high, 10 deep and 10 wide
    labels[7, 4, 4] = 200
    values = np.where(labels == 5, 40.0, -100)
    values[2] += 20
    scan, mask = (stored_as(Volume(voxels, matrix), *order) for voxels in (values, labels))
    result = Segmentation(mask.voxels, mask.ijk_to_ras, (*ORGANS, organ_named("spleen", 9)))
    liver, kidney, spleen = measure(scan, result)
    assert astuple(liver) == pytest.approx(("liver", "whole", 0.6, 50, 10, 10, 6))
    assert (kidney.status, spleen.status, spleen.mean_hu) == ("cut", "not found", None)


def test_a_label_map_carries_its_organs_names(tmp_path):
    write_segmentation(
        Segmentation(np.zeros((3, 3, 3), np.uint8), np.eye(4), ORGANS), tmp_path / "a.nii.gz"
    )
    (extension,) = nibabel.load(tmp_path / "a.nii.gz").header.extensions
    assert json.loads(extension.content) == {"labels": {"liver": 5, "kidney_left": 200}}
