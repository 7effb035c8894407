"""What every network must do: each preset, and each variant of each study."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from phantoms import ORGANS
from phnet import Model, load_model
from phnet.model.description import Description, Recipe
from phnet.model.file import save_model
from phnet.networks.settings import PRESETS, EPTNetSettings, PHNetSettings
from phnet_train.data.survey import Survey
from phnet_train.loss import total_loss
from phnet_train.plan import Plan, read_changes
from phnet_train.planning import make_plan
from phnet_train.studies import STUDIES

RECIPE = Recipe((3, 2, 2), (-125, 275))
SMALL = {
    "phnet": PHNetSettings(
        widths=(4, 8, 8, 16), blocks=(1, 1, 2, 2), segment_lengths=(4, 2), planar_levels=1
    ),
    "eptnet": EPTNetSettings(widths=(4, 8, 8, 16), dpt_layers=1, heads=2, planar_levels=1),
}


def small_stage(preset):
    """With the variants' window, or the least one that a deeper network takes."""
    network = replace(preset, planar_levels=2)
    window = np.maximum((16, 32, 32), np.multiply(network.deepest_stride, 2))
    return Plan(RECIPE, network, tuple(window.tolist()), tiled=True).stage


STAGES = {
    f"{name}: {variant}": plan.stage
    for name, study in STUDIES.items()
    for variant, plan in study.variants(
        Plan(RECIPE, SMALL[study.architecture], (16, 32, 32))
    ).items()
} | {" ".join(key): small_stage(preset) for key, preset in PRESETS.items()}
NAMES = {stage: name for name, stage in STAGES.items()}.values()  # studies share some variants


@pytest.mark.parametrize("name", list(NAMES))
def test_contract(name, tmp_path):
    torch.manual_seed(0)
    model = Model.untrained(Description(("CT",), (STAGES[name],), ORGANS))
    patch = (1, 1, *(STAGES[name].window or (16, 32, 32)))
    total_loss(model.network.supervised(torch.randn(patch)), torch.randint(3, patch[1:])).backward()
    parameters = model.network.named_parameters()
    assert [n for n, p in parameters if p.grad is None or not p.grad.any()] == []

    for weight in model.network.eval().parameters():
        weight.data = weight.data.half().float()  # as a file stores it
    save_model(model, tmp_path / "model.safetensors")
    loaded = load_model(tmp_path / "model.safetensors")
    assert loaded.description == model.description
    with torch.inference_mode():
        for size in ((13, 29, 19), (1, 3, 2)):
            odd = torch.randn(1, 1, *size)
            assert (scores := model.network(odd)).shape == (1, 3, *size)
            assert scores.isfinite().all()
            assert torch.equal(loaded.network(odd), scores)


@pytest.mark.parametrize(
    ("recipe", "classes", "planar_levels", "tokens", "published"),
    [
        ("phnet_synapse", 9, 2, (12, 12, 12), 24.4e6),
        ("phnet_covid", 2, 3, (14, 14, 14), 17.0e6),
        ("eptnet_btcv", 14, 1, (4, 6, 5), 41e6),
        ("eptnet_segthor", 5, 1, (4, 6, 5), 41e6),
        ("eptnet_kits19", 5, 1, (4, 6, 5), 41e6),
    ],
)
def test_a_papers_recipe_gives_its_network(root, recipe, classes, planar_levels, tokens, published):
    data = Survey(np.array([3, 0.8, 0.8]), np.array([400, 400, 400]), (-100, 300))
    plan = make_plan(data, read_changes(root / f"training/recipes/{recipe}.toml"))
    assert plan.network.planar_levels == planar_levels
    assert tuple(np.divide(plan.patch, plan.network.deepest_stride)) == tokens
    assert plan.stage.window == plan.patch
    with torch.device("meta"):
        parameters = sum(p.numel() for p in plan.network.build(1, classes).parameters())
    assert parameters == pytest.approx(published, rel=0.06)


def test_a_papers_phnet_is_compared_with_networks_of_their_published_widths(root):
    data = Survey(np.array([3, 0.8, 0.8]), np.array([400, 400, 400]), (-100, 300))
    changes = read_changes(root / "training/recipes/phnet_covid.toml")  # narrower than the preset
    plan = make_plan(data, changes | {"patch": [32, 224, 224]})
    variants = STUDIES["networks"].variants_of(plan, "paper")
    assert [variants[name].network.widths[0] for name in ("U-Net", "SwinUNETR")] == [32, 48]


@pytest.mark.parametrize("key", PRESETS, ids=" ".join)
@pytest.mark.parametrize(
    ("spacing", "extent"),
    [
        ((1, 1, 1), (35, 50, 35)),
        ((3, 0.76, 0.76), (440, 390, 390)),
        ((10, 1.5, 1.5), (90, 380, 330)),
    ],
    ids=["tiny", "abdomen", "thick slices"],
)
def test_each_preset_gets_a_plan_of_a_workable_size(key, spacing, extent):
    plan = make_plan(Survey(np.array(spacing), np.array(extent), None), {}, *key)
    assert np.prod(plan.patch) <= (450_000 if key[1] == "fast" else 2e6)
    assert (plan.network.planar_levels > 0) == (spacing[0] > 1)
    assert (plan.stage.window is None) == (key == ("phnet", "fast"))


@pytest.mark.parametrize(
    "changes",
    [
        {"preset": "paper", "patch": [32, 64, 64], "network": {"segment_lengths": [8, 6]}},
        {"patch": [32, 160, 160], "network": {"architecture": "eptnet", "widths": [8, 16]}},
    ],
)
def test_a_plan_is_judged_by_its_own_patch(changes):
    plan = make_plan(Survey(np.ones(3), np.full(3, 200), None), changes)
    assert list(plan.patch) == changes["patch"]
