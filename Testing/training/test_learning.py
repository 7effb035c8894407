"""Patches, the loss and the optimiser."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from monai.losses import DiceCELoss

from phantoms import ORGANS, TINY, ball, dice, phantom
from phnet import Segmentation
from phnet.model.description import Description, Recipe
from phnet_train import patches
from phnet_train.learner import Learner
from phnet_train.loss import boundaries, dice_and_cross_entropy
from phnet_train.optimizer import orthogonalised, rate_factor
from phnet_train.plan import Plan

PLAN = Plan(Recipe((3, 2, 2), (-400, 400)), TINY, (32, 64, 64), batch=12)


@pytest.fixture(scope="module")
def scans():
    scan = phantom()
    labels = sum(organ.label * ball(scan, organ.name) for organ in ORGANS).astype(np.uint8)
    mask = Segmentation(labels, scan.ijk_to_ras, ORGANS)
    return [patches.TrainingScan.of(scan, mask, PLAN.recipe, torch.device("cpu"))]


def test_labels_are_warped_with_their_patch_and_no_side_is_swapped(scans, monkeypatch):
    monkeypatch.setattr(patches, "vary_intensity", lambda patch, *others: patch)
    images, classes = patches.draw_batch(scans, PLAN, step=0)
    assert dice(images[:, 0] > 0.625, classes == 1) > 0.97
    for patch in classes.numpy():
        assert np.argwhere(patch == 1)[:, 2].mean() > np.argwhere(patch == 2)[:, 2].mean()


def test_a_batch_depends_on_its_step_alone_and_stays_in_the_window(scans):
    first, other, again = (patches.draw_batch(scans, PLAN, step)[0] for step in (1, 2, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert 0 <= first.min() < first.max() <= 1


def test_the_loss_agrees_with_monai():
    torch.manual_seed(0)
    scores, classes = torch.randn(2, 4, 5, 6, 7), torch.randint(3, (2, 5, 6, 7))
    theirs = DiceCELoss(False, to_onehot_y=True, softmax=True, batch=True, smooth_nr=0, smooth_dr=0)
    assert dice_and_cross_entropy(scores, classes) == pytest.approx(
        theirs(scores, classes[:, None])
    )


@pytest.mark.parametrize("shape", [(8, 20), (20, 8)])
def test_orthogonalising_evens_out_the_singular_values_and_keeps_the_directions(shape):
    u, _, v = torch.linalg.svd(torch.randn(shape, generator=torch.manual_seed(0)), False)
    result = u.T @ orthogonalised(u * torch.logspace(0, -1.5, 8) @ v) @ v.T
    assert torch.allclose(result, result.diag().diag(), atol=1e-3)
    assert ((result.diag() - 1).abs() < 0.35).all()


def test_the_rate_warms_up_holds_and_falls_to_zero():
    assert [rate_factor(done, "trapezoid") for done in (0, 0.2, 0.65, 1)] == pytest.approx(
        [0.05, 1, 0.5, 0]
    )


def test_the_polynomial_rate_is_the_papers():
    assert rate_factor(0.5, "polynomial") == pytest.approx(0.5359, abs=1e-4)


def test_edges_lie_on_both_sides_of_each_change_of_class():
    classes = torch.tensor([0, 0, 0, 1, 1, 1, 2, 2]).expand(1, 2, 2, 8)
    assert boundaries(classes)[0, 1, 1].tolist() == [0, 0, 1, 1, 0, 1, 1, 0]


def test_blur_and_contrast_are_applied_only_where_planned(scans):
    plain = patches.draw_batch(scans, replace(PLAN, batch=1), 3)[0]
    blurred, contrasted = (
        patches.draw_batch(scans, replace(PLAN, batch=1, **{name: 1}), 3)[0]
        for name in ("blur", "contrast")
    )
    assert blurred.diff().abs().max() < plain.diff().abs().max()
    assert not torch.equal(contrasted, plain)


def test_scans_without_organs_get_their_planned_share(scans):
    many = scans + [replace(scans[0], organ_places=[])] * 9
    plan = replace(PLAN, batch=2000, empty_scans=0.2)
    drawn = patches._draw_scans(many, plan, np.random.default_rng(0))
    assert (drawn > 0).mean() == pytest.approx(0.2, abs=0.03)


def test_a_patch_that_comes_down_to_two_slices_trains_in_fp32():
    plan = replace(PLAN, patch=(8, 16, 16), tiled=True)
    learner = Learner(Description(("CT",), (plan.stage,), ORGANS), plan, torch.device("cpu"))
    assert learner.dtype == torch.float32
