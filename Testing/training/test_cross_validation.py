import csv
import json
import signal
from dataclasses import replace

from named_sets import small_scan, write_case_folder
from phantoms import ball, threshold_model, write_dataset
from phnet_train.checkpoint import Budget
from phnet_train.cli.evaluate import main as evaluate_main
from phnet_train.cli.train import main as train_main
from phnet_train.cross_validation import cross_validate
from phnet_train.data.dataset import open_dataset


def test_each_case_is_scored_once_the_folds_make_an_ensemble_and_other_data_are_refused(
    command, plan_file, tmp_path
):
    dataset, run = write_dataset(tmp_path / "six", training=6), tmp_path / "run"
    options = "--cross-validate", "--steps", 2, "--plan", plan_file
    assert command(train_main, dataset, "-o", run, *options)[0] == 0
    rows = csv.DictReader((run / "cases.csv").read_text("utf-8-sig").splitlines())
    assert sorted(r["case"] for r in rows if r["organ"] == "liver") == [
        f"case_{n}" for n in range(6)
    ]
    folds = [part for n in range(5) for part in ("--model", run / f"fold_{n}/model.safetensors")]
    assert command(evaluate_main, dataset, "-o", tmp_path / "report", *folds)[0] == 0

    write_dataset(dataset, training=7)
    status, _, errors = command(train_main, dataset, "-o", run, *options, "--resume")
    assert status == 2
    assert "another data" in errors


def test_it_goes_on_by_its_first_folds_plan(command, plan_file, tmp_path, at_step):
    dataset, run = write_dataset(tmp_path / "five", training=5), tmp_path / "cv"
    arguments = dataset, "-o", run, "--cross-validate", "--steps", 2, "--plan", plan_file
    at_step(0, lambda batch: signal.raise_signal(signal.SIGTERM))
    assert command(train_main, *arguments)[0] == 1
    first, last = (run / f"fold_{n}/plan.used.json" for n in (0, 4))
    first.write_text(json.dumps(json.loads(first.read_text()) | {"cut_off": 0.5}))
    assert command(train_main, *arguments)[0] == 0
    assert json.loads(last.read_text())["cut_off"] == 0.5


def test_a_fold_that_was_finished_before_keeps_the_first_models_names(asked, tmp_path):
    for n in range(5):
        scan = small_scan(n)
        write_case_folder(tmp_path / f"set/s{n}", scan, {"LIVER": ball(scan, "liver")})
    dataset, changes = open_dataset(tmp_path / "set"), {"patch": [16, 16, 16], "batch": 1}
    request = replace(asked, dataset=dataset, changes=changes, start=threshold_model())
    request = replace(request, budget=Budget(1, "steps"))
    for _ in range(2):
        assert cross_validate(request).splitlines()[1].split()[:2] == ["liver", "5"]
