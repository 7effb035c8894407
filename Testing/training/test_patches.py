"""Patches, and how they are varied."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from phantoms import ORGANS, TINY, ball, dice, phantom
from phnet import Segmentation
from phnet.inference.prepare import prepare
from phnet.model.description import Recipe
from phnet_train import intensity, loop, patches
from phnet_train.batch import IGNORED
from phnet_train.data.case import Labelled
from phnet_train.data.prepared import TrainingScan, placed, write_prepared
from phnet_train.plan import Plan

PLAN = Plan(Recipe((3, 2, 2), (-400, 400)), TINY, (32, 64, 64), batch=12, thick_slices=0)
CPU, SCAN = torch.device("cpu"), phantom()
LABELS = sum(organ.label * ball(SCAN, organ.name) for organ in ORGANS).astype(np.uint8)


def prepared(folder, labels=LABELS, **more):
    case = Labelled(SCAN, (), Segmentation(labels, SCAN.ijk_to_ras, ORGANS), **more)
    write_prepared(case, PLAN.recipe, folder / "scan")
    return [TrainingScan.at(folder / "scan")]


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def plain(monkeypatch):
    monkeypatch.setattr(patches, "vary_intensity", lambda patch, *others: patch)


def draw(scans, step=0, **changes):
    return patches.Patches(scans, 3, replace(PLAN, **changes), CPU).draw(step)


def test_labels_are_warped_with_their_patch_and_no_side_is_swapped(scans, plain):
    batch = draw(scans)
    assert dice(batch.images[:, 0] > 0.625, batch.classes == 1) > 0.97
    for patch in batch.classes.numpy():
        assert np.argwhere(patch == 1)[:, 2].mean() > np.argwhere(patch == 2)[:, 2].mean()


def test_a_swollen_organ_takes_its_labels_along_and_varies_in_size(scans, plain):
    same, swollen = draw(scans, warp=0, batch=24), draw(scans, warp=0, batch=24, swell=1)
    assert dice(swollen.images[:, 0] > 0.625, swollen.classes == 1) > 0.97
    before, after = ((batch.classes > 0).sum(dim=(1, 2, 3)) for batch in (same, swollen))
    assert (after / before).min() < 0.75
    assert (after / before).max() > 1.2


def test_an_organs_own_contrast_leaves_what_is_around_it():
    patch, classes = torch.full((12, 12, 12), 0.5), torch.zeros(12, 12, 12)
    classes[:3], classes[9:] = 1, 2
    changed = intensity._with_organ_contrast(patch, classes, 0.1, np.random.default_rng(0))
    assert torch.equal(changed[4:8], patch[4:8])
    assert len({changed[n, 0, 0].item() for n in (0, 6, 11)}) == 3


def test_an_unwarped_patch_has_the_very_voxels_that_segmenting_sees(scans, plain):
    whole = prepare(SCAN, PLAN.recipe).voxels
    for image in draw(scans, warp=0, batch=3, tiled=True).images.numpy():
        assert np.sort(image[image > 0.55]) == pytest.approx(np.sort(whole[whole > 0.55]), abs=1e-3)


def test_a_batch_depends_on_its_step_alone_and_stays_in_the_window(scans):
    first, other, again = (draw(scans, step).images for step in (1, 2, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert 0 <= first.min() < first.max() <= 1


def test_scans_beyond_the_devices_room_stay_mapped_and_give_the_same_patches(scans):
    some = placed(scans * 3, CPU, 2.5 * scans[0].path.stat().st_size)
    assert [scan.resident is not None for scan in some] == [True, True, False]
    resident, mapped = draw(some), draw(scans * 3)
    assert torch.equal(resident.images, mapped.images)
    assert torch.equal(resident.classes, mapped.classes)


def test_batches_read_ahead_come_in_their_order():
    batches = loop._batches(lambda step: step, 7, ahead=True)
    assert [next(batches) for _ in range(3)] == [7, 8, 9]
    batches.close()


def test_a_cut_off_view_loses_its_labels_with_its_voxels(scans, plain):
    whole, cut = draw(scans), draw(scans, cut_off=1)
    assert 0.5 < (cut.classes == 1).sum() / (whole.classes == 1).sum() < 0.97
    assert dice(cut.images[:, 0] > 0.625, cut.classes == 1) > 0.97


def test_what_a_case_does_not_say_reaches_the_batch(tmp_path):
    ignored, labels = ball(SCAN, "kidney_left"), LABELS * (LABELS == 5)
    batch = draw(prepared(tmp_path, labels, uncontoured={"kidney_left"}, ignored=ignored), batch=2)
    assert batch.counts_as.tolist() == [[[1, 0, 1], [0, 1, 0], [0, 0, 0]]] * 2
    assert batch.classes.unique().tolist() == [0, 1, IGNORED]


@pytest.mark.parametrize(
    "name", ["blur", "contrast", "enhancement", "organ_contrast", "thick_slices", "bias_field"]
)
def test_each_change_of_intensity_is_made_only_where_planned(name):
    window = None if name == "bias_field" else (-400, 400)
    plan = replace(PLAN, recipe=Recipe((3, 2, 2), window))
    patch = torch.rand(1, 8, 8, 8, generator=torch.manual_seed(0))
    classes = torch.arange(1, 9).expand(8, 8, 8)

    class Never:  # whatever is left to chance
        random, uniform = lambda: 0.99, lambda low, high: high
        normal, laplace = np.random.default_rng(0).normal, np.random.default_rng(0).laplace

    assert torch.equal(intensity.vary_intensity(patch, classes, plan, Never), patch)
    changed = intensity.vary_intensity(patch, classes, replace(plan, **{name: 1}), Never)
    assert (changed - patch).abs().mean() > 0.01


def test_thick_slices_blur_across_slices_and_not_within_them():
    across = torch.arange(12.0).remainder(2)[:, None, None].expand(12, 12, 12)
    assert torch.allclose(intensity._with_thick_slices(across, 2), torch.tensor(0.5))
    assert torch.allclose(
        intensity._with_thick_slices(across.permute(1, 0, 2), 2), across.permute(1, 0, 2)
    )


def chosen(scans, **changes):
    chooser, rng = (
        patches.Patches(scans, 3, replace(PLAN, **changes), CPU),
        np.random.default_rng(0),
    )
    return [chooser.choose(rng) for _ in range(2000)]


def test_scans_without_organs_get_their_planned_share(scans):
    many = scans + [replace(scans[0], present=())] * 9
    empty = [not scan.present for scan, _ in chosen(many, empty_scans=0.2)]
    assert np.mean(empty) == pytest.approx(0.2, abs=0.03)


def test_a_rare_class_is_centred_on_as_often_as_a_common_one(scans):
    organs = [organ for _, organ in chosen(scans + [replace(scans[0], present=(1,))] * 19)]
    assert organs.count(2) == pytest.approx(organs.count(1), rel=0.15)


def test_a_small_lesion_beside_a_large_one_is_oversampled(tmp_path):
    labels = LABELS * (LABELS == 5)
    labels[10:12, 20:23, 70:73] = 5  # a 470th of the ball
    (scan,) = prepared(tmp_path, labels)
    with scan.opened() as array:
        places = array("places")[1:2][0].numpy()
    assert 0.05 < (np.abs(places - np.median(places, axis=0)).max(axis=1) > 15).mean() < 0.2


def test_a_mirrored_patch_takes_its_labels_along(scans, plain):
    batch = draw(scans, mirror=1, batch=2)
    assert dice(batch.images[:, 0] > 0.625, batch.classes == 1) > 0.97
    for patch in batch.classes.numpy():
        assert np.argwhere(patch == 1)[:, 2].mean() < np.argwhere(patch == 2)[:, 2].mean()
