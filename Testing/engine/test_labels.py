"""The quick searches for labels and pieces, against plain ones that look at every voxel."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from phnet import Volume
from phnet.volume import box_around
from phnet.volume.labels import boxes_of, mask_of, values_in
from phnet.volume.pieces import pieces_of
from phnet.volume.resample import parts_reached, resample


@st.composite
def label_maps(draw, slices=12):
    """Blocks that overlap and touch the sides, or none, as a view in any axis order."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    voxels = np.zeros(random.integers(1, (slices, 9, 9)), np.uint8)
    for _ in range(draw(st.integers(0, 7))):
        starts = random.integers(voxels.shape)
        box = tuple(map(slice, starts, starts + random.integers(1, 6, 3)))
        voxels[box] = random.choice([0, 1, 2, 128, 255])
    order, flips = draw(st.permutations(range(3))), draw(st.sets(st.integers(0, 2)))
    return np.flip(voxels.transpose(order), tuple(flips))


def plain_box(mask, margin):
    places = np.argwhere(mask)
    if not places.size:
        return None
    starts, stops = places.min(axis=0) - margin, places.max(axis=0) + 1 + margin
    return tuple(map(slice, np.maximum(starts, 0), np.minimum(stops, mask.shape)))


@given(
    label_maps(), st.sampled_from([0, 1, 2, (0, 3, 1)]), st.sampled_from([np.int8, np.uint8, bool])
)
def test_the_box_around_a_mask(labels, margin, dtype):
    voxels = labels != 0 if dtype is bool else labels.view(dtype)
    assert box_around(voxels, margin) == plain_box(labels, margin)


@given(label_maps())
def test_each_labels_box(labels):
    assert boxes_of(labels) == {n: plain_box(labels == n, 0) for n in np.unique(labels) if n}


@given(label_maps(), st.sampled_from([1, -1, 0.25]))
def test_the_values_in_a_map(labels, factor):
    voxels = labels * np.array(factor)
    assert values_in(voxels).tolist() == sorted(set(voxels.ravel()) - {0})


def test_large_values_stay_exact():
    assert values_in(np.array([[[0, 2**63 + 1]]], np.uint64)).tolist() == [2**63 + 1]


def test_nan_is_a_value():
    assert np.isnan(values_in(np.array([[[0, np.nan, np.nan, 0]]]))).tolist() == [True]


@given(label_maps(), st.sampled_from([[], [1], [2, 255]]), st.integers(0, 2))
def test_the_mask_of_some_labels_lies_where_they_do(labels, values, margin):
    whole, mask = np.isin(labels, values), mask_of(Volume(labels, np.eye(4)), values, margin)
    if box := plain_box(whole, margin):
        assert np.array_equal(mask.voxels, whole[box])
        assert mask.ijk_to_ras[2::-1, 3].tolist() == [side.start for side in box]
    else:
        assert mask is None


@given(label_maps(slices=30))
def test_pieces_are_numbered_as_by_scipy(labels):
    mask = labels != 0
    assert np.array_equal(pieces_of(mask), ndimage.label(mask, np.ones((3, 3, 3)))[0][mask])


@given(label_maps(slices=100), st.tuples(*[st.floats(0.3, 4)] * 3))
def test_the_parts_that_are_reached_hold_all_of_an_interpolation(labels, spacing):
    source = Volume(labels, np.eye(4))
    whole = resample(source, source.grid.respaced(spacing))
    in_parts = Volume(np.zeros_like(whole.voxels), whole.ijk_to_ras)
    for part in parts_reached(source, in_parts):
        part.voxels[:] = resample(source, part.grid).voxels
    assert in_parts.voxels == pytest.approx(whole.voxels, abs=0.1)


def test_the_space_between_far_pieces_is_not_reached():
    source = Volume(np.zeros((300, 9, 9), bool), np.eye(4))
    source.voxels[[5, 290], 4, 4] = True
    assert [part.voxels.shape for part in parts_reached(source, source)] == [(5, 5, 5)] * 2
