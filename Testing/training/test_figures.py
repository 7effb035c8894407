from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from phantoms import phantom, untrained_eptnet
from phnet import Model, PHNetError
from phnet.model.file import save_model
from phnet_train.cli.figure import main
from phnet_train.figures import priority_map


def count(path, colour):
    return (np.asarray(Image.open(path))[:450] == colour).all(axis=-1).sum()


def test_priority_keeps_to_its_formulas_range_and_is_drawn(command, phantom_file, tmp_path):
    eptnet = untrained_eptnet()
    priority = priority_map(phantom(), eptnet, torch.device("cpu")).voxels
    assert 0.622 < priority.min() < priority.max() <= 1  # sigmoid(1/2) is the least
    save_model(eptnet, model := tmp_path / "ept.safetensors")
    assert (
        command(main, "priority", phantom_file, "-o", tmp_path / "a.png", "--model", model)[0] == 0
    )
    assert count(tmp_path / "a.png", (252, 254, 164)) > 0


def test_a_phnet_has_no_priority_map(command, phantom_file, threshold_file, tmp_path):
    arguments = phantom_file, "-o", tmp_path / "a.png", "--model", threshold_file
    status, _, errors = command(main, "priority", *arguments)
    assert status == 2
    assert "EPT-Net" in errors


def test_a_priority_map_says_that_its_model_needs_more_channels():
    description = untrained_eptnet().description
    (stage,) = description.stages
    stage = replace(stage, recipe=replace(stage.recipe, more_windows_hu=(None,)))
    model = Model.untrained(replace(description, channels=("CT", "PET"), stages=(stage,)))
    with pytest.raises(PHNetError, match="as channels: PET"):
        priority_map(phantom(), model, torch.device("cpu"))


def test_outlines_show_the_reference_and_each_model(command, dataset, threshold_file, tmp_path):
    case = dataset / "imagesTs/case_3_0000.nii.gz", dataset / "labelsTs/case_3.nii.gz"
    options = "-o", tmp_path / "a.png", "--model", threshold_file, "--organs", "liver"
    assert command(main, "outlines", *case, *options)[0] == 0
    assert count(tmp_path / "a.png", (255, 50, 50)) > 1000
    assert count(tmp_path / "a.png", (70, 150, 255)) > 1000
