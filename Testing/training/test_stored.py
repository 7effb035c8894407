"""Files that earlier releases wrote of `format_1/scans`: 0.1.0 format 1, and 0.2.0 format 2."""

import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import torch

from phnet import load_model, read_volume, segment
from phnet_train.checkpoint import Budget, load_checkpoint
from phnet_train.cli.train import main

HERE = Path(__file__).parent


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_opens_whole_and_goes_on(command, tmp_path, version):
    scans = shutil.copytree(HERE / "format_1/scans", tmp_path / "scans")
    run = shutil.copytree(HERE / f"format_{version}/stopped", tmp_path / "run")
    state, tensors = load_checkpoint(run / "checkpoint")
    assert (state.format_version, state.step, state.budget) == (version, 100, Budget(101, "steps"))
    assert [one.step for one in state.validations] == {1: [], 2: [21, 41, 61, 81]}[version]
    (scans / "groups.csv").write_text("case,group\ncase_0,a\ncase_1,a")  # it had none
    assert command(main, scans, "-o", run, "--resume")[0] == 0
    model = load_model(run / "model.safetensors")
    assert [organ.dice > 85 for organ in model.description.card.accuracy] == [True, True]
    for name, weight in model.network.named_parameters():
        assert torch.allclose(weight, tensors[f"network/{name}"], atol=0.01)


@pytest.mark.parametrize("network", ["phnet", "eptnet"])
def test_a_model_of_format_2_gives_the_mask_that_it_gave_in_fp32(monkeypatch, network):
    monkeypatch.setattr("phnet.inference.run.fastest_dtype", lambda device: torch.float32)
    model = load_model(HERE / f"format_2/{network}.safetensors")
    assert (model.description.format_version, model.stage.network.architecture) == (2, network)
    scan = read_volume(HERE / "format_1/scans/imagesTr/case_0_0000.nii.gz")
    then = np.asarray(nibabel.load(HERE / f"format_2/{network}.nii.gz").dataobj).T
    assert np.unique(then).tolist() == [0, 5, 200]
    assert np.array_equal(segment(scan, model, device="cpu").voxels, then)
