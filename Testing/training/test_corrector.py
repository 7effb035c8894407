"""Simulated clicks, and the corrector's training."""

import numpy as np
import pytest
import torch

import phantoms
import phnet
from phnet.correction.corrector import Corrector
from phnet.correction.view import ADDED, BACKGROUND, CHANNELS, KEPT, REMOVED
from phnet.model.file import save_model
from phnet.volume import Grid
from phnet_train.checkpoint import Budget
from phnet_train.corrector import user
from phnet_train.corrector.cases import load_case, make_case, save_case
from phnet_train.corrector.examples import Examples, weighted_targets
from phnet_train.corrector.run import train_corrector
from phnet_train.corrector.shapes import made_up_case
from phnet_train.data.dataset import open_dataset


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = phantoms.write_dataset(tmp_path_factory.mktemp("data"), training=2)
    dataset, models = open_dataset(folder), [phantoms.threshold_model()]
    for n, case in enumerate(dataset.cases("Tr")):
        save_case(make_case(case.name, dataset.read(case), models, n), folder / "cases")
    return [load_case(path) for path in sorted((folder / "cases").iterdir())]


def test_the_user_clicks_the_middle_of_the_largest_error():
    truth, mask = np.zeros((2, 20, 30, 30), bool)
    truth[2:5, 2:5, 2:5] = mask[10:15, 11:20, 5:26] = True
    piece, missing = user.largest_error(mask, truth, Grid(mask.shape, np.diag([1.0, 1, 2, 1])))
    click = user.middle(piece, user.depths(piece), missing)
    assert (click.ras, click.add) == ((15, 15, 24), False)
    assert user.largest_error(mask, mask, piece.grid) is None


def test_cases_are_the_training_ones_with_their_labels_in_place(cases):
    assert [case.name for case in cases] == ["case_0", "case_1"]
    for case in cases:
        liver = case.organs.index("liver") + 1
        assert np.array_equal(case.truth == liver, phantoms.ball(case.coarse, "liver"))
        assert phantoms.dice(case.guesses[0] == liver, case.truth == liver) > 0.7


def test_an_organ_that_is_left_out_is_never_a_target(cases):
    targets = weighted_targets(cases, 0.5, left_out=["liver"])
    assert {target.case.organs[target.label - 1] for target in targets} == {"kidney_left"}
    assert sum(targets.values()) == pytest.approx(0.5)


def test_an_example_changes_only_what_its_click_can(cases):
    batch = Examples(weighted_targets([*cases, made_up_case(0)], 1), 0).batch(24, (16, 32, 32))
    inside = batch.images[:, CHANNELS.index("mask")] > 0.5
    adding = batch.images[:, CHANNELS.index("nearness")] > 0
    for name, allowed in {
        ADDED: adding & ~inside,
        REMOVED: ~adding & inside,
        KEPT: inside,
        BACKGROUND: ~inside,
    }.items():
        assert (batch.classes == name).any()
        assert allowed[batch.classes == name].all()


def test_a_run_goes_on_from_a_corrector_and_gives_one(cases, tmp_path):
    earlier = phnet.load_model(phnet.resources.resource("Models/correction/clicks.safetensors"))
    examples = Examples(weighted_targets([*cases, made_up_case(0)], 1), 0)
    model, state = train_corrector(
        examples, Budget(2, "steps"), tmp_path / "state", earlier=earlier
    )
    assert state.losses[0].loss < 1  # untrained, the Dice term alone is near 1
    assert not torch.equal(model.network.head.weight, earlier.network.head.weight)
    save_model(model, tmp_path / "model.safetensors")
    Corrector(phnet.load_model(tmp_path / "model.safetensors"))
