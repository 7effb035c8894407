"""The bundled model, on a real CT from another hospital."""

import copy
import tomllib
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import torch

from phantoms import AXIS_ORDERS, in_ras_order, stored_as
from phnet import Volume, segment
from phnet.inference import run
from phnet.model.catalogue import bundled_models, read_description

# What adults' organs measure, in mL. The sample's lower edge cuts the kidneys.
PLAUSIBLE_ML = {
    "aorta": (40, 300),
    "kidney_left": (50, 250),
    "kidney_right": (30, 250),
    "liver": (1000, 2300),
    "pancreas": (30, 130),
    "spleen": (120, 450),
    "stomach": (100, 700),
}
STOMACH = pytest.param(
    "stomach", marks=pytest.mark.xfail(strict=True, reason="the model finds half of it: 86 mL")
)


def agreement(a, b):
    organs = (a != 0) | (b != 0)
    return (a[organs] == b[organs]).mean()


def centre_ras(result, name):
    return (result.ijk_to_ras @ [*np.argwhere(result.mask(name)).mean(axis=0)[::-1], 1])[:3]


@pytest.mark.parametrize("name", [*sorted(PLAUSIBLE_ML.keys() - {"stomach"}), STOMACH])
def test_organs_have_plausible_volumes(sample_result, name):
    low, high = PLAUSIBLE_ML[name]
    assert low < sample_result.mask(name).sum() * sample_result.grid.voxel_ml < high


def test_organs_are_on_their_own_sides(sample_result):
    right = {name: centre_ras(sample_result, name)[0] for name in PLAUSIBLE_ML}
    assert min(right["liver"], right["kidney_right"]) > right["aorta"] + 30
    assert max(right["spleen"], right["kidney_left"]) < right["aorta"] - 30


def test_all_48_axis_orders_give_the_same_organs(sample, abdomen):
    part = sample.cropped((slice(0, 30), slice(100, 400, 2), slice(150, 450, 2)))
    expected = segment(part, abdomen)
    assert len(expected.found()) >= 4
    for order in AXIS_ORDERS:
        result = segment(stored_as(part, *order), abdomen)
        assert np.array_equal(in_ras_order(result), in_ras_order(expected)), order


def test_slabs_match_one_pass(sample, abdomen):
    whole = segment(sample, abdomen, memory_mb=1e6)
    shares = []
    slabs = segment(sample, abdomen, memory_mb=1, progress=shares.append)
    assert len(shares) >= 4  # two are for preparing and restoring
    assert agreement(slabs.voxels, whole.voxels) >= 0.999


def test_the_tuned_path_matches_the_plain_network(sample, abdomen, sample_result, monkeypatch):
    monkeypatch.setattr(run, "fastest_dtype", lambda device: torch.float32)
    monkeypatch.setattr(run, "folded", copy.deepcopy)
    assert agreement(segment(sample, abdomen).voxels, sample_result.voxels) > 0.99


def test_a_clipped_copy_gives_the_same_mask(sample, abdomen, sample_result):
    clipped = Volume(sample.voxels.clip(-125, 275), sample.ijk_to_ras)
    assert np.array_equal(segment(clipped, abdomen).voxels, sample_result.voxels)


def test_air_holds_no_organ(abdomen):
    air = Volume(np.full((40, 64, 64), -1000, np.int16), np.diag([3.0, 3, 3, 1]))
    assert segment(air, abdomen).found() == ()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_agrees_with_the_cpu(sample, abdomen):
    on_cpu, on_gpu = (segment(sample, abdomen, device=name).voxels for name in ("cpu", "cuda"))
    assert agreement(on_cpu, on_gpu) > 0.99


def test_bundled_models_are_small():
    assert all(path.stat().st_size < 10e6 for path in bundled_models().values())


@pytest.mark.parametrize("name", ["abdomen", "headneck"])
def test_a_bundled_model_has_its_whole_card(name):
    description = read_description(bundled_models()[name])
    card = asdict(description.card)
    written = tomllib.loads((Path(__file__).parents[2] / f"training/{name}/card.toml").read_text())
    assert all(card.values())
    assert {key: card[key] for key in written} == {k: v.strip() for k, v in written.items()}
    assert {row["organ"] for row in card["accuracy"] if row["dice_sd"]} == set(description.labels)
