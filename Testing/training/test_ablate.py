import csv
import json
import shutil
import signal

import pytest
from PIL import Image

from phnet_train.cli.ablate import main
from phnet_train.patches import Patches
from phnet_train.studies import STUDIES

NETWORKS = {
    "phnet": {"widths": [4, 8, 8], "blocks": [1, 1, 1], "segment_lengths": [4, 2]},
    "eptnet": {"widths": [4, 8, 8], "dpt_layers": 1, "heads": 2},
}


@pytest.fixture
def ablate(command, dataset, tmp_path):
    def run(study, *options):
        plan = {"patch": [16, 16, 16], "batch": 1, "recipe": {"spacing_mm": [8, 8, 8]}}
        plan["network"] = NETWORKS[STUDIES[study].architecture]
        (tmp_path / "plan.json").write_text(json.dumps(plan))
        report = tmp_path / "report"
        return command(
            main, study, dataset, "-o", report, "--plan", tmp_path / "plan.json", *options
        )

    return run


def rows_of(tmp_path):
    return list(csv.DictReader((tmp_path / "report/runs.csv").read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize("study", STUDIES)
def test_every_study_runs_to_a_table_and_a_plot(ablate, command, tmp_path, study):
    status, output, errors = ablate(study, "--steps", 2, "--seeds", 1)
    assert status == 0, errors
    rows = rows_of(tmp_path)
    assert len(rows) >= 2
    assert all(row["variant"] in output and float(row["flops"]) > 0 for row in rows)
    plans = {path.read_text() for path in tmp_path.glob("report/runs/*/plan.used.json")}
    assert len(plans) == len(rows)  # no two variants are the same
    assert Image.open(tmp_path / "report/plot.png").width > 1000
    assert study in command(main, "--help")[1].replace("-\n", "-").replace(" ", "")


def test_a_stopped_study_goes_on_and_repeats_nothing(ablate, tmp_path, monkeypatch):
    draw, drawn = Patches.draw, []

    def draw_batch(patches, step):
        drawn.append(step)
        if len(drawn) == 5:
            signal.raise_signal(signal.SIGTERM)
        return draw(patches, step)

    monkeypatch.setattr(Patches, "draw", draw_batch)
    assert ablate("phnet-parts", "--steps", 3)[0] == 1
    assert ablate("phnet-parts", "--steps", 3)[0] == 0
    assert drawn == [0, 1, 2] * 6
    size = {row["variant"]: int(row["parameters"]) for row in rows_of(tmp_path)}
    assert size["PHNet"] - size["without AA"] == (16 * 16 + 16) + (4 * 4 + 4)  # L is 4, then 2

    status, _, errors = ablate("phnet-parts", "--steps", 4)
    assert status == 2
    assert "another length" in errors


def test_a_scan_that_is_trained_on_under_another_name_is_not_scored(ablate, dataset):
    for name in ("imagesTr/case_{}_0000.nii.gz", "labelsTr/case_{}.nii.gz"):
        shutil.copy(dataset / name.format(0), dataset / name.format(1))  # case_0 alone validates
    status, _, errors = ablate("phnet-parts", "--steps", 1, "--seeds", 1)
    assert status == 2
    assert "No validation case" in errors


def test_an_unknown_study_lists_the_known(command, dataset, tmp_path):
    status, _, errors = command(main, "aa", dataset, "-o", tmp_path / "report")
    assert status == 2
    assert "phnet-parts" in errors
