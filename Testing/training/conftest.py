import json

import pytest

import phantoms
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


@pytest.fixture
def dataset(tmp_path):
    return phantoms.write_dataset(tmp_path / "data set")


@pytest.fixture
def plan_file(tmp_path):
    (tmp_path / "small.json").write_text(json.dumps(SMALL_PLAN))
    return tmp_path / "small.json"


@pytest.fixture
def asked(dataset, plan_file, tmp_path):
    changes = read_changes(plan_file)
    return Request(
        open_dataset(dataset), tmp_path / "run", 0, Budget(8, "steps"), changes, device="cpu"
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
