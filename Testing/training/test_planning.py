"""What the data and the machine make of a plan."""

from dataclasses import replace

import numpy as np
import pytest

from phnet.networks.settings import PRESETS
from phnet.organs import organ_named
from phnet_train.cli.options import Network, Preset
from phnet_train.data.check import Contour, Facts
from phnet_train.data.survey import Survey, survey, with_clean_up, with_sure_share
from phnet_train.machine import Machine
from phnet_train.planning import Means, make_plan

ABDOMEN = Survey(np.array([3, 0.76, 0.76]), np.array([440, 390, 390]), (-125, 275))


def facts(name, *pieces_of_cases, hu=(20, 90), right=0):
    return [
        Facts(
            "",
            "",
            (1, 0.7, 0.7),
            (400, 360, 360),
            hu,
            (Contour(name, sum(pieces), pieces, right),),
            (),
        )
        for pieces in pieces_of_cases
    ]


def plan_for(name, cases):
    organ = with_clean_up(organ_named(name, 1), cases)
    return make_plan(survey(cases, ("CT",), [organ]), {})


@pytest.mark.parametrize(
    ("name", "pieces", "clean_up"),
    [
        ("liver", [(1500,)] * 3, "largest"),
        ("spleen", [(100, 60)] * 3, "large"),
        ("spleen", [(10, 1, 1, 1)] * 3, "none"),
        ("thyroid", [(20,), (30,)] * 5, "large"),
        ("thyroid", [(20,), (30,)], "none"),
        ("tumour", [(20,), (30,)] * 5, "none"),
        ("Herd", [(1,), (30,)] * 5, "none"),
        ("Herd", [(20,)] * 10 + [()], "none"),
        ("Herd", [(20, 0.1)] * 10, "none"),
    ],
)
def test_clean_up_follows_the_pieces_in_the_masks(name, pieces, clean_up):
    organ = with_clean_up(organ_named(name, 1), facts(name, *pieces))
    assert organ.clean_up == clean_up
    assert organ.least_ml == (0 if clean_up == "none" else min(map(sum, pieces)) / 10)


def test_the_sure_volume_is_a_share_of_the_median_and_follows_smaller_organs_down():
    adults, children = facts("larynx", (10,), (20,), (90,), ()), facts("larynx", (4,), (6,))
    organ = with_sure_share(organ_named("larynx", 1), adults, 0.08)
    assert [with_clean_up(organ, cases).sure_ml for cases in (adults, children)] == [1.6, 0.5]
    assert with_sure_share(organ_named("liver", 1), facts("liver", (1500,)), 0.08).sure_ml == 40
    assert with_sure_share(organ_named("lesion", 1), facts("lesion", (20,)), 0.08).sure_ml == 0


def test_small_lesions_keep_the_spacing_fine_and_their_surroundings_in_the_window():
    ball_of_4_mm = 0.0335
    organ = plan_for("liver", facts("liver", (1500, ball_of_4_mm)))
    lesions = plan_for("lesion", facts("lesion", (5, ball_of_4_mm, ball_of_4_mm), ()))
    assert min(organ.recipe.spacing_mm) > 2
    assert 1.25 < max(lesions.recipe.spacing_mm) <= 4 / 3
    assert lesions.recipe.window_hu == (-100, 200)
    assert lesions.enhancement == 0 < organ.enhancement


def test_bone_is_not_given_a_contrast_phase():
    assert plan_for("mandible", facts("mandible", (60,), hu=(100, 1700))).enhancement == 0


def test_a_short_run_on_few_cores_takes_smaller_steps():
    short, long = (make_plan(ABDOMEN, {}, means=Means(Machine(cores=2), m)) for m in (10, 600))
    assert np.prod(short.patch) < np.prod(long.patch) / 2


def test_a_gpus_memory_sets_the_patch_and_the_batch():
    small, large = (
        make_plan(ABDOMEN, {}, preset="paper", means=Means(Machine(True, gb))) for gb in (8, 80)
    )
    assert small.batch * np.prod(small.patch) < large.batch * np.prod(large.patch) / 2
    on_cpu, on_gpu = (
        make_plan(ABDOMEN, {}, means=Means(Machine(gpu, 24))) for gpu in (False, True)
    )
    assert on_gpu.batch * np.prod(on_gpu.patch) > 2 * on_cpu.batch * np.prod(on_cpu.patch)


def test_what_the_user_sets_is_kept_whatever_the_memory():
    changes = {"patch": [96, 192, 192], "batch": 5}
    plan = make_plan(ABDOMEN, changes, means=Means(Machine(True, 2)))
    assert (plan.patch, plan.batch) == ((96, 192, 192), 5)


def test_only_a_long_run_of_one_patch_shape_is_compiled():
    means = Means(Machine(True, 24, can_compile=True), 60)
    assert make_plan(ABDOMEN, {}, "eptnet", means=means).compile
    assert not make_plan(ABDOMEN, {}, "phnet", means=means).compile
    assert not make_plan(ABDOMEN, {}, "eptnet", means=replace(means, minutes=5)).compile
    assert not make_plan(ABDOMEN, {}, "eptnet").compile


@pytest.mark.parametrize(
    ("name", "cases", "right", "mirror"),
    [("gland", 10, 0.05, 0.5), ("gland_L", 10, 0, 0), ("links", 10, -0.5, 0), ("gland", 9, 0, 0)],
)
def test_only_a_set_that_shows_itself_to_have_no_sides_is_mirrored(name, cases, right, mirror):
    assert plan_for(name, facts(name, *[(5,)] * cases, right=right)).mirror == mirror


@pytest.mark.parametrize(("network", "preset"), PRESETS)
def test_each_preset_can_be_asked_for_and_is_planned_as_its_own_network(network, preset):
    plan = make_plan(ABDOMEN, {}, Network(network), Preset(preset))
    assert plan.network.architecture == network
