import csv
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from named_sets import small_scan, write_case_folder, write_case_folders
from phantoms import ball, dice, save_nifti, write_dataset
from phnet import PHNetError, Volume, load_model, read_volume, segment
from phnet.cli.main import main as phnet_main
from phnet.model.description import Card
from phnet.organs import organ_named
from phnet_train import loop, validation
from phnet_train import run as runs
from phnet_train.checkpoint import Budget
from phnet_train.cli.evaluate import main as evaluate_main
from phnet_train.cli.train import main as train_main
from phnet_train.data.case import fingerprint
from phnet_train.fine_tuning import fine_tune
from phnet_train.learner import Learner
from phnet_train.patches import Patches
from phnet_train.plan import Plan
from phnet_train.run import train
from phnet_train.setting_up import set_up
from phnet_train.workplace import working_in


@pytest.fixture(scope="module")
def script_run(python, root, plan_file, tmp_path_factory):
    """The ended process and the folder of a run on a copy of `dataset`. No test changes it."""
    folder = tmp_path_factory.mktemp("script")
    options = "-o", folder / "run", "--steps", 120, "--plan", plan_file
    return python(
        root / "training/train.py", write_dataset(folder / "set"), *options
    ), folder / "run"


@pytest.fixture
def trained(script_run):
    return script_run[1] / "model.safetensors"


def test_the_script_trains_a_model_that_finds_the_organs(script_run, command, dataset, tmp_path):
    (done, run), report = script_run, tmp_path / "report"
    assert done.returncode == 0, done.stderr
    assert "Validation Dice" in done.stderr
    assert sorted(path.name for path in run.iterdir()) == [
        "model.safetensors",
        "plan.used.json",
        "report.html",
        "tensorboard",
    ]
    assert b"case_" not in (run / "model.safetensors").read_bytes()
    description = load_model(run / "model.safetensors").description
    assert description.labels == {"liver": 5, "kidney_left": 200}
    assert description.card.measured_on == "1 validation scans"

    assert (
        command(evaluate_main, dataset, "-o", report, "--model", run / "model.safetensors")[0] == 0
    )
    rows = list(csv.DictReader((report / "cases.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["case"], row["organ"]) for row in rows] == [
        ("case_3", o) for o in description.labels
    ]
    assert all(float(row["dice"]) > 85 for row in rows)


def test_without_a_plan_the_data_give_one_that_can_be_passed_back(asked, tmp_path):
    first = replace(asked, changes=None, budget=Budget(1, "steps"), fold=None)
    train(first)
    plan = json.loads((first.folder / "plan.used.json").read_text())
    assert plan["recipe"]["spacing_mm"] == [3, 3.1, 3.1]
    assert plan["recipe"]["window_hu"] == [-200, 201]
    second = replace(first, folder=tmp_path / "again", changes=plan)
    train(second)
    assert json.loads((second.folder / "plan.used.json").read_text()) == plan


@pytest.mark.parametrize(
    ("plan", "options", "cause"),
    [
        ("{}", "--minutes 1 --steps 1", "not both"),
        ("{}", "--minutes -1", "above 0"),
        ("{}", "--fold 7", "0 to 4"),
        ("{}", "--fold 4", "too few"),
        ('{"lerning_rate": 1}', "", "lerning_rate"),
        ('{"recipe": {"spacing": [1, 1, 1]}}', "", "no setting 'spacing'"),
        ('{"recipe": {"more_windows_hu": [null]}}', "", "needs 0 values"),
        ('{"mirror": 0.5}', "", "kidney_left would change sides"),
        ('{"cut_off": 2}', "", "from 0 to 1"),
        ('{"network": {"widths": [8, 8, 8, 9]}}', "", "does not divide"),
        ('{"patch": [4, 4, 4]}', "", "multiples of the stride"),
        ('{"patch": [16, 16, 16]}', "", "two of the network's periods"),
        ('{"network": {"architecture": "eptnet"}}', "--network phnet", "the plan says eptnet"),
        ('{"preset": "huge"}', "", "no phnet huge"),
        ("{}", "--cross-validate", "too few"),
        ("{batch: 2}", "", "line 1"),
    ],
)
def test_a_mistake_exits_with_2(command, dataset, tmp_path, plan, options, cause):
    (plan_file := tmp_path / "plan.json").write_text(plan)
    arguments = dataset, "-o", tmp_path / "run", "--plan", plan_file, *options.split()
    status, _, errors = command(train_main, *arguments)
    assert status == 2
    assert cause in errors
    assert not (tmp_path / "run").exists()


def test_an_eptnet_trains_and_segments_from_the_command_line(command, dataset, tmp_path):
    plan, model = tmp_path / "plan.toml", tmp_path / "run/model.safetensors"
    plan.write_text(
        "patch = [16, 24, 24]\nbatch = 2\n[network]\nwidths = [8, 8, 16]\ndpt_layers = 1"
    )
    options = "--network", "eptnet", "--steps", 80, "--plan", plan
    assert command(train_main, dataset, "-o", model.parent, *options)[0] == 0
    assert load_model(model).stage.window == (16, 24, 24)
    assert [organ.dice > 85 for organ in load_model(model).description.card.accuracy] == [True] * 2
    scan = dataset / "imagesTs/case_3_0000.nii.gz"
    _, output, _ = command(phnet_main, "segment", scan, "-o", tmp_path / "a.nii", "--model", model)
    assert "Found 2 of 2" in output


def test_fine_tuning_with_one_more_organ_keeps_the_known_organs_weights(asked, abdomen):
    plan = Plan(abdomen.stage.recipe, abdomen.stage.network, (48, 96, 96))
    organs = (organ_named("tumour", 1), organ_named("Liver", 2))
    learner = Learner(replace(abdomen.description, organs=organs), plan, torch.device("cpu"))
    learner.start_from(abdomen)
    x = torch.rand(1, 1, 8, 16, 16)
    ours, theirs = learner.network.eval()(x), abdomen.network(x)
    assert torch.allclose(ours[:, [0, 2]], theirs[:, [0, 5]], atol=1e-3)
    assert not torch.allclose(ours[:, 1], theirs[:, 1], atol=1e-3)


def test_a_fine_tuned_model_keeps_its_parents_terms(command, dataset, abdomen, tmp_path):
    options = "--from", "abdomen", "--steps", 1, "--fold", "all"
    assert command(train_main, dataset, "-o", tmp_path / "run", *options)[0] == 0
    tuned = load_model(tmp_path / "run/model.safetensors")
    assert tuned.stage == abdomen.stage
    assert tuned.description.card.terms == abdomen.description.card.terms != ""
    assert tuned.description.organs[0].least_ml == pytest.approx(2.44, abs=0.05)  # of 24.4 mL


def test_fine_tuning_on_one_new_organ_keeps_the_old_ones_and_compares_the_models(trained, tmp_path):
    for n in range(4, 7):
        scan = small_scan(n)
        marker = np.roll(ball(scan, "kidney_left"), (7, -6), axis=(0, 1))
        scan.voxels[marker] = 400
        masks = {"marker": marker} | ({"Liver": ball(scan, "liver")} if n == 4 else {})
        write_case_folder(tmp_path / f"saved/s{n}", scan, masks)
    shares = []
    result = fine_tune(
        tmp_path / "saved", tmp_path / "work", trained, steps=80, progress=shares.append
    )
    marker, liver = sorted(result.organs, key=lambda row: row.organ, reverse=True)
    assert (result.held_back, marker.old_dice, shares[-1]) == (1, None, 1)
    assert min(marker.new_dice, liver.old_dice, liver.new_dice) > 60
    tuned = load_model(result.model_file)
    assert tuned.description.labels == {"liver": 5, "kidney_left": 200, "marker": 1}
    assert dice(segment(scan, tuned).mask("kidney_left"), ball(scan, "kidney_left")) > 0.85
    assert not list((tmp_path / "work").rglob(".*"))


def test_fine_tuning_needs_a_patient_to_hold_back(threshold_file, tmp_path):
    folder = write_case_folders(tmp_path / "saved", 2)
    (folder / "groups.csv").write_text("case,group\ns0,a\ns1,a")
    with pytest.raises(PHNetError, match="two patients"):
        fine_tune(folder, tmp_path / "work", threshold_file, steps=1)


def test_fine_tuning_needs_a_patient_that_the_model_has_not_learnt_from(trained, dataset, tmp_path):
    for path in dataset.glob("*Tr/case_0*"):
        path.unlink()
    with pytest.raises(PHNetError, match="has learnt from all these cases"):
        fine_tune(dataset, tmp_path / "work", trained, steps=1)


def test_fine_tuning_on_one_set_again_credits_it_once(asked, trained):
    model = load_model(trained)
    card = replace(model.description.card, credit="Ours. Theirs.")
    start = replace(model, description=replace(model.description, card=card))
    dataset = replace(
        asked.dataset, declared=replace(asked.dataset.declared, card=Card("", "Ours."))
    )
    train(replace(asked, dataset=dataset, start=start, budget=Budget(1, "steps"), fold=None))
    assert load_model(asked.model_file).description.card.credit == "Ours. Theirs."


def test_a_model_is_never_scored_on_a_scan_that_it_was_trained_on(
    command, trained, dataset, tmp_path
):
    for kind, ending in (("images", "_0000.nii.gz"), ("labels", ".nii.gz")):
        shutil.copy(dataset / f"{kind}Tr/case_1{ending}", dataset / f"{kind}Ts/renamed{ending}")
    for options, case in (((), "renamed"), (("--fold", 2), "case_2")):
        arguments = dataset, "-o", tmp_path / "report", "--model", trained, *options
        status, _, errors = command(evaluate_main, *arguments)
        assert status == 2
        assert f"{case}: the model was trained on this scan" in errors


@pytest.mark.parametrize("case", ["case_0", "case_1"], ids=["validation", "training"])
def test_an_unsuitable_scan_is_named_before_any_training(asked, dataset, case):
    scan = read_volume(path := dataset / f"imagesTr/{case}_0000.nii.gz")
    save_nifti(Volume(scan.voxels + 1024, scan.ijk_to_ras), path)
    with pytest.raises(PHNetError, match=f"{case}: .*Hounsfield"):
        train(asked)
    assert not asked.checkpoint.exists()


def test_no_validation_or_held_out_scan_is_trained_on(asked, trained):
    seen = load_model(trained).description.seen
    cases = asked.dataset.cases("Tr") + asked.dataset.cases("Ts")
    assert [fingerprint(asked.dataset.read(case).scan) in seen for case in cases] == [0, 1, 1, 0]
    with working_in(asked.folder.with_name("again")) as cache:
        setup = set_up(replace(asked, folder=cache.run), cache, torch.device("cpu"), None, None)
    widths = [scan.classes_grid.spacing_mm[2] for scan in setup.scans]
    assert widths == pytest.approx([3.1, 3.2])  # of cases 1 and 2


@pytest.mark.parametrize(("preparing", "steps"), [(40, 51), (5000, 30)])
def test_minutes_hold_the_whole_run_but_training_gets_at_least_half(
    asked, monkeypatch, preparing, steps
):
    """600 seconds, with steps of 10 and five validations of 10."""
    spent = []
    for module in (loop, runs, validation):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: sum(spent)))

    def slowed(owner, name, seconds):
        work = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: spent.append(seconds) or work(*given))

    slowed(Patches, "draw", 10)
    slowed(runs, "set_up", preparing)
    slowed(validation, "score", 10)
    asked.changes.update(batch=1, patch=[16, 16, 16])
    train(replace(asked, budget=Budget(10, "minutes")))
    assert load_model(asked.model_file).description.card.training.startswith(f"{steps} steps")
