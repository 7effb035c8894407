import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from phantoms import ORGANS, ball, dice, phantom, threshold_model
from phnet import Model, PHNetError, segment
from phnet.inference.tiling import in_tiles, plan_slabs, tile_starts
from phnet.organs import organ_named


def tiled(run, image, window):
    return torch.cat(list(in_tiles(run, image[None], window, lambda done: None)), dim=1)


def with_stage(model, **changes):
    stages = (replace(model.stage, **changes),)
    return Model(replace(model.description, stages=stages), model.networks)


def with_threshold(hu):
    """The hand-set model, whose liver now begins at another HU."""
    model = threshold_model()
    model.network.head.bias[1] = -hu / 20
    return model


@given(st.integers(1, 900), st.sampled_from([4, 8, 24]), st.integers(0, 400))
def test_slabs_cover_each_slice_once_and_keep_to_the_lattice(depth, period, max_depth):
    slabs = plan_slabs(depth, period, max_depth)
    assert [n for slab in slabs for n in range(depth)[slab.kept]] == list(range(depth))
    assert len(slabs) == 1 or depth > max_depth
    for slab in slabs:
        assert slab.seen.start % period == 0
        assert slab.seen.start <= max(slab.kept.start - period, 0)
        assert slab.seen.stop >= min(slab.kept.stop + period, depth)
        assert slab.seen.stop - slab.seen.start <= max(max_depth, 3 * period)


@given(st.integers(2, 50), st.integers(0, 400))
def test_tiles_reach_both_ends_and_overlap_by_half(window, more):
    starts = tile_starts(window + more, window)
    assert (starts[0], starts[-1]) == (0, more)
    assert all(0 < step <= (window + 1) // 2 for step in np.diff(starts))


@given(st.tuples(*[st.integers(1, 20)] * 3), st.tuples(*[st.integers(4, 12)] * 3))
def test_blending_gives_each_voxel_its_own_value_back(shape, window):
    image = torch.rand(shape, generator=torch.manual_seed(0))
    result = tiled(lambda x: torch.cat([x, 1 - x], dim=1), image, window)
    assert torch.allclose(result, torch.stack([image, 1 - image]), atol=1e-5)


def test_gaussian_blending_agrees_with_a_plain_loop():
    def run(x):
        return x - x.mean() * 50  # so that each window has another opinion

    image = torch.rand((32, 24, 16), generator=torch.manual_seed(0))
    bell = torch.tensor(np.exp(-((np.indices((16,) * 3) - 7.5) ** 2).sum(axis=0) / (2 * 2.0**2)))
    sums, weights = torch.zeros(2, *image.shape, dtype=torch.float64)
    for d, h in itertools.product((0, 8, 16), (0, 8)):
        sums[d : d + 16, h : h + 16] += bell * run(image[d : d + 16, h : h + 16])
        weights[d : d + 16, h : h + 16] += bell
    assert torch.allclose(tiled(run, image, (16, 16, 16))[0], (sums / weights).float(), atol=1e-3)


def test_a_tiled_model_finds_what_one_pass_finds():
    whole, tiles = (with_stage(threshold_model(), window=w) for w in (None, (16, 24, 24)))
    assert dice(*(segment(phantom(), model).mask("liver") for model in (whole, tiles))) > 0.999


def test_an_ensemble_lies_between_its_members():
    members = with_threshold(40), with_threshold(160)
    wide, narrow, both = (segment(phantom(), m).mask("liver").sum() for m in (*members, members))
    assert narrow < both < wide
    assert both == pytest.approx(ball(phantom(), "liver").sum(), rel=0.05)


def test_an_ensemble_matches_organs_by_name_across_spacings_and_tiles():
    first = threshold_model()
    other = threshold_model((organ_named("kidney_left", 1), organ_named("liver", 2)))
    other.network.head.weight[1:] = other.network.head.weight[[2, 1]]
    recipe = replace(first.stage.recipe, spacing_mm=(2, 1.5, 1.5))
    other = with_stage(other, recipe=recipe, window=(24, 32, 32))
    result = segment(phantom(), [first, other, other])
    assert result.organs == ORGANS
    assert all(dice(result.mask(o.name), ball(phantom(), o.name)) > 0.95 for o in ORGANS)


def test_an_ensemble_of_other_organs_is_refused():
    other = threshold_model((ORGANS[0], organ_named("spleen", 2)))
    with pytest.raises(PHNetError, match="kidney_left, spleen"):
        segment(phantom(), [threshold_model(), other])
