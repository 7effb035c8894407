"""Folders as people have them, to models that work."""

import base64
import io
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import phnet
from named_sets import (
    both_balls,
    small_scan,
    write_case_folder,
    write_nrrd,
    write_slicer_case,
)
from phantoms import ball, dice, save_nifti
from phnet import Volume, load_model, read_volume
from phnet.cli.main import main as phnet_main
from phnet_train import validation
from phnet_train.checkpoint import Budget
from phnet_train.cli.train import main as train_main
from phnet_train.data.dataset import open_dataset
from phnet_train.run import train


def test_the_guides_commands_work(command, root, tmp_path, monkeypatch):
    """But for their length, they are run as they are written."""
    monkeypatch.chdir(tmp_path)
    for n, name in enumerate(["first", "second", "third"]):
        write_slicer_case(
            tmp_path / "my_scans", name, scan := small_scan(n), both_balls(scan).items()
        )
    write_nrrd(small_scan(3), tmp_path / "new_scan.nrrd")
    guide = (root / "docs/own-model.md").read_text()
    lines = [
        line for block in re.findall(r"```sh\n(.*?)```", guide, re.S) for line in block.splitlines()
    ]
    assert len(lines) == 4
    for line in lines:
        line = re.sub(r"--minutes \d+", "--minutes 0.01", line)
        program, *arguments = shlex.split(line.removeprefix("python "))
        main = {"training/train.py": train_main, "phnet": phnet_main}[program]
        status, _, errors = command(main, *arguments)
        assert status == 0, errors
    assert all((tmp_path / path).exists() for path in re.findall(r"`(runs/[^`]+)`", guide))
    assert load_model("runs/second/model.safetensors").description.labels == {
        "kidney_left": 1,
        "liver": 2,
    }
    assert (tmp_path / "new_scan.png").exists()


def test_organs_are_learnt_from_cases_that_each_lack_one_and_the_run_is_reported(
    asked, tmp_path, monkeypatch
):
    monkeypatch.setattr(validation, "_LEAST_SECONDS", 0)
    names = {"liver": "liver", "kidney_left": "<b>$\\x$ & co"}
    for n in range(5):
        scan = small_scan(n)
        masks = [(names[name], mask) for name, mask in both_balls(scan).items()]
        kept = masks if n == 0 else masks[:1] if n < 3 else masks[1:]
        write_slicer_case(tmp_path / "set", f"private{n}", scan, kept)
    dataset = open_dataset(tmp_path / "set")
    scores = train(replace(asked, dataset=dataset, budget=Budget(150, "steps"), report=True)).scores
    assert [score.agreement.dice > 85 for score in scores] == [True, True]
    assert b"private" not in asked.model_file.read_bytes()

    report = (asked.folder / "report.html").read_text("utf-8")
    assert "<b>" not in report
    assert f"<td>&lt;b&gt;$\\x$ &amp; co</td><td>1</td><td>{scores[0].agreement.dice:.1f}" in report
    assert "<td>2 of 2</td>" in report
    sources = re.findall(r'(?:src|href)="([^"]*)"', report)
    pictures = [Image.open(io.BytesIO(base64.b64decode(s.partition(",")[2]))) for s in sources]
    assert [picture.width > 900 for picture in pictures] == [True, True]  # the curves, and one case

    board = EventAccumulator(str(asked.folder / "tensorboard")).Reload()
    losses, liver = board.Scalars("train/loss"), board.Scalars("dice/liver")
    assert losses[-1].value < losses[0].value / 3
    assert [event.step for event in liver] == [30, 60, 90, 120, 150]
    assert liver[-1].value == pytest.approx(scores[1].agreement.dice)


def test_an_organ_that_only_the_second_channel_shows_is_learnt_and_segmented(
    command, asked, tmp_path
):
    for n, part in enumerate(["train"] * 3 + ["test"]):
        scan, folder = small_scan(n), tmp_path / "set" / part / f"s{n}"
        spot = np.roll(ball(scan, "kidney_left"), (3 * n - 4, 2 * n), axis=(1, 2))
        write_case_folder(folder, scan, {"uptake": spot})
        pet = Volume(
            np.repeat(1 + 5.0 * spot, 2, axis=0), scan.ijk_to_ras @ np.diag([1, 1, 0.5, 1])
        )
        pet.ijk_to_ras[2, 3] -= 0.75  # on a grid of its own
        save_nifti(pet, folder / "pet.nii.gz")
    dataset = open_dataset(tmp_path / "set")
    assert train(replace(asked, dataset=dataset, fold=None, budget=Budget(80, "steps")))
    assert load_model(asked.model_file).description.channels == ("CT", "PET")
    arguments = folder / "ct.nii.gz", "-o", tmp_path / "a.nii", "--channel", folder / "pet.nii.gz"
    assert command(phnet_main, "segment", *arguments, "--model", asked.model_file)[0] == 0
    assert dice(read_volume(tmp_path / "a.nii").voxels > 0, spot) > 0.8


def scan_with_lesions(rng, count):
    """Dark balls, 4 to 10 mm across and well apart, in a noisy body."""
    shape, cells = (32, 48, 48), rng.permutation(np.argwhere(np.ones((3, 4, 4))))[:count]
    places, lesions = np.moveaxis(np.indices(shape), 0, -1), np.zeros(shape, bool)
    for cell in cells:
        centre = (6, 9, 9) + 10 * cell + rng.uniform(-0.5, 0.5, 3)
        lesions |= 1.5 * np.linalg.norm(places - centre, axis=-1) < rng.uniform(2, 5)
    voxels = np.pad(
        rng.normal(90, 12, (32, 44, 44)), ((0, 0), (2, 2), (2, 2)), constant_values=-1000
    )
    return Volume((voxels - 70 * lesions).astype(np.int16), np.diag([1.5, 1.5, 1.5, 1])), lesions


def test_the_defaults_find_many_small_lesions_and_keep_them_all(command, tmp_path):
    rng, run = np.random.default_rng(0), tmp_path / "run"
    for n, count in enumerate([9, 0, 12, 0, 0, 5, 0, 1]):
        scan, lesions = scan_with_lesions(rng, count)
        write_case_folder(tmp_path / f"set/s{n}", scan, {"spot": lesions})
    assert command(train_main, tmp_path / "set", "-o", run, "--steps", 50)[0] == 0
    model = load_model(run / "model.safetensors")
    scan, lesions = scan_with_lesions(rng, 25)
    found = phnet.segment(scan, model).mask("spot")
    assert len(np.unique(ndimage.label(lesions)[0][found & lesions])) == 25
    assert ndimage.label(found)[1] == 25
    assert not phnet.segment(scan_with_lesions(rng, 0)[0], model).voxels.any()
