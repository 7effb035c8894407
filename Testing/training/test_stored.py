"""Files that earlier releases wrote of `format_1/scans`: format N is that of 0.N.0."""

import hashlib
import shutil
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
import torch

from phnet import load_model, read_volume, segment
from phnet_train.checkpoint import Budget, load_checkpoint, save_checkpoint
from phnet_train.cli.train import main
from phnet_train.data.dataset import open_dataset

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_checkpoint_opens_whole_and_goes_on(command, tmp_path, version):
    scans = shutil.copytree(HERE / "format_1/scans", tmp_path / "scans")
    run = shutil.copytree(HERE / f"format_{version}/stopped", tmp_path / "run")
    state, tensors = load_checkpoint(run / "checkpoint")
    assert (state.format_version, state.step, state.budget) == (version, 100, Budget(101, "steps"))
    assert [one.step for one in state.validations] == ([21, 41, 61, 81] if version > 1 else [])
    (scans / "groups.csv").write_text("case,group\ncase_0,a\ncase_1,a")  # it had none
    assert command(main, scans, "-o", run, "--resume")[0] == 0
    model = load_model(run / "model.safetensors")
    assert [organ.dice > 85 for organ in model.description.card.accuracy] == [True, True]
    for name, weight in model.network.named_parameters():
        assert torch.allclose(weight, tensors[f"network/{name}"], atol=0.01)


@pytest.mark.parametrize(("version", "network"), [(2, "phnet"), (2, "eptnet"), (3, "phnet")])
def test_a_model_gives_the_mask_that_it_gave_in_fp32(monkeypatch, version, network):
    monkeypatch.setattr("phnet.inference.run.fastest_dtype", lambda device: torch.float32)
    model = load_model(HERE / f"format_{version}/{network}.safetensors")
    assert (model.description.format_version, model.stage.network.architecture) == (
        version,
        network,
    )
    scan = read_volume(HERE / "format_1/scans/imagesTr/case_0_0000.nii.gz")
    then = np.asarray(nibabel.load(HERE / f"format_{version}/{network}.nii.gz").dataobj).T
    assert np.unique(then).tolist() == [0, 5, 200]
    assert np.array_equal(segment(scan, model, device="cpu").voxels, then)


def test_the_settings_that_format_3_brought_are_kept():
    plan = load_checkpoint(HERE / "format_3/stopped/checkpoint")[0].plan
    assert (plan.swell, plan.organ_contrast, plan.sure_share) == (0.3, 0.1, 0.08)
    assert plan.turn_degrees == (15, 5, 5)
    organs = load_model(HERE / "format_3/phnet.safetensors").description.organs
    assert [organ.sure_ml for organ in organs] == [1.96, 0.58]


def test_a_run_on_detached_headers_goes_on(command, tmp_path):
    """Up to 0.3.0, its checkpoint had a digest of the headers alone."""
    scans = shutil.copytree(HERE / "format_1/scans", tmp_path / "scans")
    for path in list(scans.glob("imagesTr/*.nii.gz")):
        SimpleITK.WriteImage(SimpleITK.ReadImage(path), path.with_suffix("").with_suffix(".mhd"))
        path.unlink()
    run = shutil.copytree(HERE / "format_3/stopped", tmp_path / "run")
    state, tensors = load_checkpoint(run / "checkpoint")
    then = hashlib.sha256(b'{"liver": 5, "kidney_left": 200}')
    for case in state.split(open_dataset(scans).cases("Tr"))[0]:
        then.update(b"".join(path.read_bytes() for path in case.paths))
    save_checkpoint(run / "checkpoint", replace(state, data_digest=then.hexdigest()), tensors)
    assert command(main, scans, "-o", run, "--resume")[0] == 0
