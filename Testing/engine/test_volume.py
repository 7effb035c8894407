import nibabel
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from phantoms import AXIS_ORDERS, ORGANS, ras_of_voxels, stored_as
from phnet import PHNetError, Segmentation, Volume
from phnet.volume import box_around
from phnet.volume.resample import resample, rotate, sample_linear

SLOPES = np.array([0.3, -0.7, 0.2])


def three(strategy):
    return st.tuples(strategy, strategy, strategy)


@st.composite
def ramps(draw, max_degrees=180):
    """A volume on any grid, whose values are a known linear function of the place."""
    matrix = np.eye(4)
    angles = draw(three(st.floats(-max_degrees, max_degrees)))
    steps = np.multiply(draw(three(st.floats(0.5, 3))), draw(three(st.sampled_from([-1, 1]))))
    matrix[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * steps
    matrix[:3, 3] = draw(three(st.floats(-300, 300)))
    blank = Volume(np.zeros(draw(three(st.integers(24, 36)))), matrix)
    return Volume(ras_of_voxels(blank) @ SLOPES, matrix)


def middle(array):
    return array[tuple(slice(n // 2 - 1, n // 2 + 1) for n in array.shape)]


@given(ramps())
def test_upright_keeps_each_voxel_in_its_place(volume):
    upright = volume.upright()
    assert np.allclose(upright.voxels, ras_of_voxels(upright) @ SLOPES)
    assert np.shares_memory(upright.voxels, volume.voxels)
    assert (np.diag(upright.ijk_to_ras) > 0).all()


@given(ramps(max_degrees=20), st.sampled_from(AXIS_ORDERS))
def test_upright_undoes_any_axis_order(volume, order):
    upright = stored_as(volume, *order).upright()
    assert nibabel.aff2axcodes(upright.ijk_to_ras) == ("R", "A", "S")
    assert np.array_equal(upright.voxels, volume.upright().voxels)


@given(ramps(), three(st.builds(slice, st.integers(0, 9), st.none(), st.sampled_from([1, 3, -2]))))
def test_cropping_keeps_each_voxel_in_its_place(volume, box):
    part = volume.cropped(box)
    assert np.allclose(part.voxels, ras_of_voxels(part) @ SLOPES)


@given(ramps(), three(st.floats(0.4, 3.0)))
def test_resampling_shifts_nothing(volume, factors):
    grid = volume.grid.respaced(volume.grid.spacing_mm * factors)
    result = resample(volume, grid)
    assert (grid.extent_mm > volume.grid.extent_mm - 0.2).all()
    # A sampled tent's centre is off by at most a tenth of a voxel.
    bound = 0.1 * np.abs(SLOPES @ volume.ijk_to_ras[:3, :3]).sum()
    assert np.abs(middle(result.voxels - ras_of_voxels(result) @ SLOPES)).max() < bound


@given(ramps())
def test_straightening_shifts_nothing_and_loses_no_corner(volume):
    upright = volume.upright()
    straight = rotate(upright, upright.grid.straightened())
    assert straight.grid.tilt_degrees < 1e-3
    assert np.allclose(middle(straight.voxels), middle(ras_of_voxels(straight) @ SLOPES), atol=0.01)
    corners = upright.grid.corners_in(straight.grid)
    assert (corners > -0.52).all()
    assert (corners < np.array(straight.grid.shape) - 0.48).all()


def test_shrinking_averages_stripes_away():
    stripes = Volume(np.tile([0.0, 1.0], (4, 4, 45)), np.eye(4))
    small = resample(stripes, stripes.grid.respaced((1, 1, 3)))
    assert np.abs(small.voxels[..., 1:-1] - 0.5).max() < 0.06  # picking voxels would give 0.5


def test_sampling_agrees_with_scipy():
    rng = np.random.default_rng(0)
    voxels, places = rng.random((5, 6, 7)), rng.uniform(-2, 8, (4, 5, 6, 3))
    expected = ndimage.map_coordinates(
        voxels, np.moveaxis(places, -1, 0), order=1, mode="grid-constant"
    )
    assert np.allclose(sample_linear(torch.tensor(voxels), torch.tensor(places)), expected)


def test_a_box_holds_the_mask_and_stops_at_the_edge():
    mask = np.zeros((9, 9, 9), bool)
    assert box_around(mask) is None
    mask[0, 3, 8] = mask[2, 5, 7] = True
    assert box_around(mask, margin=1) == (slice(0, 4), slice(2, 7), slice(6, 9))


@pytest.mark.parametrize(
    ("voxels", "matrix"),
    [
        (np.zeros((4, 4)), np.eye(4)),
        (np.zeros((4, 4, 4), complex), np.eye(4)),
        (np.zeros((4, 4, 4)), np.eye(3)),
        (np.zeros((4, 4, 4)), np.diag([1, 0, 1, 1])),
        (np.zeros((4, 4, 4)), np.diag([1, np.nan, 1, 1])),
    ],
)
def test_what_is_no_scan_is_refused(voxels, matrix):
    with pytest.raises(PHNetError):
        Volume(voxels, matrix)


def test_a_segmentation_names_what_it_lacks():
    result = Segmentation(np.full((2, 2, 2), 200, np.uint8), np.eye(4), ORGANS)
    assert result.summary() == "Found 1 of 2 organs. Not found: liver."
    with pytest.raises(PHNetError, match="liver, kidney_left"):
        result.mask("livr")
