import json

import nibabel
import numpy as np
import pytest
from PIL import Image

from phantoms import ball, dice, phantom
from phnet.cli.main import main


def test_segment_writes_labels_and_a_preview(python, phantom_file, threshold_file, tmp_path):
    out, png = tmp_path / "new" / "out.nii.gz", tmp_path / "out.png"
    done = python(
        "-m",
        "phnet",
        "segment",
        phantom_file,
        "-o",
        out,
        "--model",
        threshold_file,
        "--preview",
        png,
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert "Found 2 of 2 organs" in done.stdout
    written = nibabel.load(out)
    assert np.allclose(written.affine, phantom().ijk_to_ras)
    assert dice(np.asarray(written.dataobj).T == 200, ball(phantom(), "kidney_left")) > 0.95
    assert Image.open(png).width > 1000


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing.nii.gz -o out.nii", "no such file"),
        ("cut.nii.gz -o out.nii", "cut short"),
        ("letter.nii -o out.nii", "no NIfTI"),
        (". -o out.nii", "no DICOM"),
        ("scan.nii.gz -o out.nii --model letter.nii", "damaged"),
        ("scan.nii.gz -o out.nii --model brain", "abdomen"),
        ("scan.nii.gz -o out.seg.dcm", "must be DICOM"),
        ("scan.nii.gz -o out.nii --stats out.xls", ".csv or .json"),
        ("scan.nii.gz cut.nii.gz -o out.nii", "need a folder"),
        ("scan.nii.gz -o . --overwrite", "is an input"),
        (". -o .", "is an input"),
        ("scan.nii.gz -o out --shard 3/2", "K/N"),
        ("scan.nii.gz -o out --model letter.nii", "damaged"),
        ("scan.nii.gz -o out.stl", ".seg.nrrd"),
        ("scan.nii.gz -o out.nii --preview out.jpg", ".png"),
        ("scan.nii.gz -o out.nii --preview old.png", "exists already"),
        ("scan.nii.gz -o out.nii --preview letter.nii/out.png", "Cannot write"),
        ("scan.nii.gz -o letter.nii", "exists already"),
        ("scan.nii.gz -o letter.nii/out.nii", "Cannot write"),
        ("scan.nii.gz -o ./scan.nii.gz --overwrite", "is an input"),
        ("link.nii.gz -o scan.nii.gz --overwrite", "is an input"),
    ],
)
def test_a_mistake_gets_one_message_and_changes_nothing(
    command, phantom_file, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.nii.gz").write_bytes(phantom_file.read_bytes()[:900])
    (tmp_path / "letter.nii").write_text("Dear colleague")
    (tmp_path / "old.png").write_text("mine")
    (tmp_path / "link.nii.gz").symlink_to(phantom_file)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output, errors = command(main, "segment", *arguments.split())
    assert (status, output) == (2, "")
    assert len(errors.splitlines()) == 1
    assert cause in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_overwrite_replaces_an_older_result(command, phantom_file, threshold_file, tmp_path):
    out = tmp_path / "out.nii"
    out.write_text("old")
    status, _, _ = command(
        main, "segment", phantom_file, "-o", out, "--model", threshold_file, "--overwrite"
    )
    assert status == 0
    assert nibabel.load(out).shape == (100, 84, 40)


def test_models_lists_names_and_labels(command):
    entries = {entry["name"]: entry for entry in json.loads(command(main, "models", "--json")[1])}
    assert entries["abdomen"]["labels"] == {
        "aorta": 1, "gallbladder": 2, "kidney_left": 3, "kidney_right": 4,
        "liver": 5, "pancreas": 6, "spleen": 7, "stomach": 8,
    }  # fmt: skip
    assert "5  liver" in command(main, "models")[1]


@pytest.mark.parametrize("arguments", [["-c", "import phnet"], ["-m", "phnet", "models"]])
def test_light_calls_load_no_torch(python, arguments):
    done = python("-X", "importtime", *arguments)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "phnet" in imported
    assert "torch" not in imported


def test_the_help_lists_every_command_and_loads_no_numpy(python):
    done = python("-X", "importtime", "-m", "phnet", "--help")
    assert all(f"  {name} " in done.stdout for name in ("segment", "correct", "models"))
    assert "typer" in done.stderr
    assert "numpy" not in done.stderr
