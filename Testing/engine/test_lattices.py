"""Moving voxels between lattices, against nibabel's arithmetic."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phantoms import AXIS_ORDERS, stored_as
from phnet import Volume
from phnet.volume.lattices import extended, moved_to

NUMBERS = np.arange(1, 5 * 6 * 7 + 1, dtype=np.int16).reshape(5, 6, 7)


@given(st.sampled_from(AXIS_ORDERS), st.integers(0, 3), st.integers(0, 3))
def test_any_axis_order_and_crop_gives_the_same_voxels(order, start, row):
    volume = Volume(NUMBERS, np.diag([0.7, -0.9, 2.5, 1]))
    wanted = stored_as(volume, *order)
    part = wanted.cropped(np.s_[start:, row : row + 2, :])
    assert np.array_equal(moved_to(volume, part.grid).voxels, part.voxels)
    assert extended(part.grid, volume.grid).matches(wanted.grid)


@given(st.integers(-12, 12), st.integers(-12, 12))
def test_a_shear_is_taken_out_and_put_back_without_loss(quarters_i, quarters_j):
    matrix = np.eye(4)
    matrix[:2, 2] = quarters_i / 4, quarters_j / 4  # so that many slices lie just half way
    tilted = Volume(NUMBERS, matrix)
    upright = moved_to(tilted, tilted.grid.unsheared(), outside=-1)
    assert np.array_equal(np.sort(upright.voxels[upright.voxels > 0]), NUMBERS.ravel())
    assert np.array_equal(moved_to(upright, tilted.grid).voxels, NUMBERS)


def test_a_finer_lattice_repeats_the_voxels():
    volume = Volume(NUMBERS, np.eye(4))
    finer = moved_to(volume, volume.grid.respaced(0.5))
    assert np.array_equal(finer.voxels, np.kron(NUMBERS, np.ones((2, 2, 2))))
