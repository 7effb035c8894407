import numpy as np
import pytest
from PIL import Image

from phantoms import AXIS_ORDERS, ORGANS, phantom, stored_as, threshold_model
from phnet import PHNetError, segment, write_preview


def preview(scan, path):
    write_preview(scan, segment(scan, threshold_model()), path)
    return np.asarray(Image.open(path))


def test_the_patients_right_is_on_the_left_and_the_front_is_up(tmp_path):
    axial = preview(phantom(), tmp_path / "a.png")[:450, :450]
    liver, kidney = (np.argwhere((axial == o.colour).all(axis=-1)).mean(axis=0) for o in ORGANS)
    assert liver[1] < 225 < kidney[1]
    assert liver[0] < kidney[0]  # the phantom's liver lies further forward


def test_the_picture_does_not_depend_on_the_axis_order(tmp_path):
    other = stored_as(phantom(), *AXIS_ORDERS[29])
    assert np.array_equal(
        preview(phantom(), tmp_path / "a.png"), preview(other, tmp_path / "b.png")
    )


def test_another_scans_result_is_refused(tmp_path):
    result = segment(phantom(), threshold_model())
    with pytest.raises(PHNetError, match="grid"):
        write_preview(phantom((50, 50, 20)), result, tmp_path / "a.png")
