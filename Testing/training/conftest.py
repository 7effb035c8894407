import functools
import gc
import json

import pytest

import phantoms
from phnet_train import machine
from phnet_train.checkpoint import Budget
from phnet_train.data.dataset import open_dataset
from phnet_train.patches import Patches
from phnet_train.plan import read_changes
from phnet_train.request import Request

SMALL_PLAN = {
    "recipe": {"spacing_mm": [3, 3, 3], "window_hu": [-400, 400]},
    "batch": 2,
    "network": {
        "widths": [8, 8, 8],
        "blocks": [0, 1, 1],
        "segment_lengths": [2],
        "planar_levels": 0,
    },
    "patch": [16, 24, 24],
}


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through all that torch and MONAI have imported


@pytest.fixture(scope="session", autouse=True)
def _each_network_is_weighed_once():
    """Hundreds of runs have a few plans, and to weigh one takes as long as several steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "_step_bytes", functools.cache(machine._step_bytes))
        yield


@pytest.fixture
def dataset(tmp_path):
    return phantoms.write_dataset(tmp_path / "data set")


@pytest.fixture(scope="session")
def plan_file(tmp_path_factory):
    (path := tmp_path_factory.mktemp("plan") / "small.json").write_text(json.dumps(SMALL_PLAN))
    return path


@pytest.fixture
def asked(dataset, plan_file, tmp_path):
    """Without the report, which would take a third of its time. The commands' tests write one."""
    changes, budget = read_changes(plan_file), Budget(8, "steps")
    return Request(
        open_dataset(dataset), tmp_path / "run", 0, budget, changes, device="cpu", report=False
    )


@pytest.fixture
def at_step(monkeypatch):
    """Calls an action once, on one step's batch, which it may replace."""

    def arrange(when, action):
        draw, actions = Patches.draw, {when: action}

        def drawn(self, step):
            batch = draw(self, step)
            return actions.pop(step, lambda batch: None)(batch) or batch

        monkeypatch.setattr(Patches, "draw", drawn)

    return arrange
