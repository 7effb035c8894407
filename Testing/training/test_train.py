import csv
import json
import shutil
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from phantoms import save_nifti, write_dataset
from phnet import PHNetError, Volume, load_model, read_volume
from phnet.cli.main import main as phnet_main
from phnet.organs import organ_named
from phnet_train import loop
from phnet_train import run as runs
from phnet_train.checkpoint import Budget
from phnet_train.cli.evaluate import main as evaluate_main
from phnet_train.cli.train import main as train_main
from phnet_train.dataset import fingerprint, open_dataset
from phnet_train.learner import Learner
from phnet_train.plan import read_changes
from phnet_train.run import Request, train


@pytest.fixture
def asked(dataset, plan_file, tmp_path):
    return Request(
        open_dataset(dataset),
        tmp_path / "run",
        0,
        Budget(8, "steps"),
        read_changes(plan_file),
        device="cpu",
    )


def at_step(monkeypatch, when, action):
    draw = loop.draw_batch

    def draw_batch(scans, plan, step):
        batch = draw(scans, plan, step)
        return (action(batch) or batch) if step == when else batch

    monkeypatch.setattr(loop, "draw_batch", draw_batch)


def interrupt(batch):
    signal.raise_signal(signal.SIGTERM)


def test_the_script_trains_a_model_that_finds_the_organs(
    python, command, root, dataset, plan_file, tmp_path
):
    run, report = tmp_path / "run", tmp_path / "report"
    done = python(
        root / "training/train.py", dataset, "-o", run, "--steps", 120, "--plan", plan_file
    )
    assert done.returncode == 0, done.stderr
    assert "Validation Dice" in done.stderr
    assert sorted(path.name for path in run.iterdir()) == ["model.safetensors", "plan.used.json"]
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


@pytest.mark.parametrize(
    ("when", "optimizer"), [(2, "muon"), (6, "muon"), (3, "adamw"), (3, "sgd")]
)
def test_a_resumed_run_ends_as_one_left_alone(asked, tmp_path, monkeypatch, when, optimizer):
    asked.changes["optimizer"], asked.changes["network"]["dropout"] = optimizer, 0.2
    alone = replace(asked, folder=tmp_path / "alone")
    assert train(alone)
    at_step(monkeypatch, when, interrupt)
    assert not train(asked)
    assert not asked.model_file.exists()
    assert train(replace(asked, resume=True, budget=None, changes=None))
    ours, theirs = (load_model(r.model_file).networks.state_dict() for r in (asked, alone))
    assert all(torch.equal(ours[name], theirs[name]) for name in theirs)


def test_resuming_refuses_another_fold_plan_or_data(asked, dataset, monkeypatch):
    at_step(monkeypatch, 1, interrupt)
    train(asked)
    again = replace(asked, resume=True)
    with pytest.raises(PHNetError, match="--resume"):
        train(asked)
    with pytest.raises(PHNetError, match="--fold 0"):
        train(replace(again, fold=1))
    with pytest.raises(PHNetError, match="another plan"):
        train(replace(again, changes={"batch": 3}))
    (dataset / "labelsTr/case_2.nii.gz").write_bytes(b"edited")
    with pytest.raises(PHNetError, match="have changed"):
        train(again)


def test_a_finished_model_is_never_replaced(asked):
    train(asked)
    before = asked.model_file.read_bytes()
    with pytest.raises(PHNetError, match="holds a run"):
        train(asked)
    assert train(replace(asked, resume=True, budget=Budget(9, "steps")))
    assert asked.model_file.read_bytes() == before


def test_minutes_end_a_run_and_validation_takes_none_of_them(asked, monkeypatch):
    spent, draw, score = [], loop.draw_batch, runs.score_model
    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: sum(spent)))
    monkeypatch.setattr(loop, "draw_batch", lambda *given: spent.append(10) or draw(*given))
    monkeypatch.setattr(runs, "score_model", lambda *given: spent.append(45) or score(*given))
    train(replace(asked, budget=Budget(1, "minutes")))
    assert load_model(asked.model_file).description.card.training.startswith("6 steps")


def test_a_run_that_diverges_says_so_and_saves_no_model(asked, monkeypatch):
    at_step(monkeypatch, 3, lambda batch: (batch[0] * torch.nan, batch[1]))
    with pytest.raises(PHNetError, match="diverged at step 3"):
        train(asked)
    assert not asked.model_file.exists()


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
        ('{"network": {"widths": [8, 8, 8, 9]}}', "", "does not divide"),
        ('{"patch": [4, 4, 4]}', "", "multiples of the stride"),
        ('{"patch": [16, 16, 16]}', "", "two of the network's periods"),
        ('{"network": {"architecture": "eptnet"}}', "--network phnet", "the plan says eptnet"),
        ('{"preset": "huge"}', "", "no phnet huge"),
        ("{}", "--cross-validate", "too few"),
        ("{batch: 2}", "", "line 1"),
    ],
)
def test_a_mistake_exits_with_2(command, dataset, plan_file, tmp_path, plan, options, cause):
    plan_file.write_text(plan)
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


def test_cross_validation_scores_each_case_once_and_its_folds_make_an_ensemble(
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


def test_fine_tuning_with_one_more_organ_keeps_the_known_organs_weights(asked, abdomen):
    plan = replace(asked, start=abdomen, changes={}).proposed_plan()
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


def test_no_validation_or_held_out_scan_is_trained_on(asked, monkeypatch):
    draw, drawn = loop.draw_batch, set()
    monkeypatch.setattr(
        loop,
        "draw_batch",
        lambda scans, *rest: drawn.update(s.fingerprint for s in scans) or draw(scans, *rest),
    )
    train(asked)
    cases = asked.dataset.cases("Tr") + asked.dataset.cases("Ts")
    assert [fingerprint(asked.dataset.read(case)[0]) in drawn for case in cases] == [0, 1, 1, 0]


def test_a_model_is_never_scored_on_a_scan_that_it_was_trained_on(
    command, asked, dataset, tmp_path
):
    train(asked)
    for kind, ending in (("images", "_0000.nii.gz"), ("labels", ".nii.gz")):
        shutil.copy(dataset / f"{kind}Tr/case_1{ending}", dataset / f"{kind}Ts/renamed{ending}")
    for options, case in (((), "renamed"), (("--fold", 2), "case_2")):
        arguments = dataset, "-o", tmp_path / "report", "--model", asked.model_file, *options
        status, _, errors = command(evaluate_main, *arguments)
        assert status == 2
        assert f"{case}: the model was trained on this scan" in errors


def test_cross_validation_does_not_go_on_with_other_data(command, plan_file, tmp_path):
    dataset = write_dataset(tmp_path / "five", training=5)
    arguments = (
        dataset,
        "-o",
        tmp_path / "run",
        "--cross-validate",
        "--steps",
        1,
        "--plan",
        plan_file,
    )
    assert command(train_main, *arguments)[0] == 0
    write_dataset(dataset, training=6)
    status, _, errors = command(train_main, *arguments, "--resume")
    assert status == 2
    assert "another data" in errors


@pytest.mark.parametrize("case", ["case_0", "case_1"], ids=["validation", "training"])
def test_an_unsuitable_scan_is_named_before_any_training(asked, dataset, case):
    scan = read_volume(path := dataset / f"imagesTr/{case}_0000.nii.gz")
    save_nifti(Volume(scan.voxels + 1024, scan.ijk_to_ras), path)
    with pytest.raises(PHNetError, match=f"{case}: .*Hounsfield"):
        train(asked)
    assert not asked.checkpoint.exists()
