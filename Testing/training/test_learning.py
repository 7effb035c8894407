"""The loss, the optimiser and a step."""

from dataclasses import replace

import pytest
import torch
from monai.losses import DiceCELoss

from phantoms import ORGANS, TINY
from phnet import PHNetError
from phnet.model.description import Description, Recipe
from phnet_train.batch import IGNORED, Batch
from phnet_train.learner import Learner
from phnet_train.loss import boundaries, dice_and_cross_entropy
from phnet_train.optimizer import orthogonalised, rate_factor
from phnet_train.plan import Plan

PLAN = Plan(Recipe((3, 2, 2), (-400, 400)), TINY, (32, 64, 64), batch=12)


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


def test_a_patch_that_comes_down_to_two_slices_trains_in_fp32():
    plan = replace(PLAN, patch=(8, 16, 16), tiled=True)
    learner = Learner(Description(("CT",), (plan.stage,), ORGANS), plan, torch.device("cpu"))
    assert learner.dtype == torch.float32


def test_an_uncontoured_organ_counts_as_background():
    scores, classes = (
        torch.randn(2, 3, 4, 4, 4, generator=torch.manual_seed(0)),
        torch.randint(2, (2, 4, 4, 4)),
    )
    merged = torch.stack([scores[:, [0, 2]].logsumexp(dim=1), scores[:, 1]], dim=1)
    partial = dice_and_cross_entropy(
        scores, classes, torch.tensor([[[1.0, 0, 1], [0, 1, 0], [0, 0, 0]]] * 2)
    )
    assert partial == pytest.approx(dice_and_cross_entropy(merged, classes))


def test_ignored_voxels_count_for_nothing():
    scores, classes = (
        torch.randn(2, 3, 4, 4, 4, generator=torch.manual_seed(0)),
        torch.randint(3, (2, 4, 4, 4)),
    )
    classes[:, 3:] = IGNORED
    expected = dice_and_cross_entropy(scores[:, :, :3], classes[:, :3])
    assert dice_and_cross_entropy(scores, classes) == pytest.approx(expected)


def test_a_compiled_network_learns_the_same(monkeypatch):
    """Only torch's tracing is used here: its code generation needs a compiler, and minutes."""
    graphs, compile_with = [], torch.compile
    tracing = lambda graph, inputs: graphs.append(graph) or graph  # noqa: E731
    monkeypatch.setattr(torch, "compile", lambda module: compile_with(module, backend=tracing))
    batch, losses = Batch(torch.rand(2, 1, 16, 16, 16), torch.randint(3, (2, 16, 16, 16))), []
    for plan in (replace(PLAN, compile=wanted, mixed_precision=False) for wanted in (False, True)):
        learner = Learner(Description(("CT",), (plan.stage,), ORGANS), plan, torch.device("cpu"))
        losses.append([learner.learn(batch, step, 0.1) for step in range(12)])
    assert losses[1] == pytest.approx(losses[0], rel=1e-3)
    assert len(graphs) == 1


def test_a_full_gpu_gets_fewer_patches_and_then_a_message(caplog):
    learner = Learner(Description(("CT",), (PLAN.stage,), ORGANS), PLAN, torch.device("cpu"))
    batch, room = Batch(torch.rand(4, 1, 16, 16, 16), torch.randint(3, (4, 16, 16, 16))), [1]

    def fill(module, inputs):
        if len(inputs[0]) > room[0]:
            raise torch.cuda.OutOfMemoryError

    learner.network.register_forward_pre_hook(fill)
    assert learner.learn(batch, 0, 0) > 0
    assert "now takes 1 patches" in caplog.text
    room[0] = 0
    with pytest.raises(PHNetError, match="GPU is full"):
        learner.learn(batch, 1, 0)
