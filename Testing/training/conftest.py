import json

import pytest

import phantoms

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
