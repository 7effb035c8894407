"""Each network and preset as a model file with random weights. They find no organ to restore.

`python random_models.py FOLDER SLICE_MM PIXEL_MM` writes FOLDER/NETWORK_PRESET.safetensors.
"""

import sys
from dataclasses import replace
from pathlib import Path

import torch

from phnet.model.description import Stage
from phnet.model.file import Model, load_model, save_model
from phnet.networks.settings import PRESETS, planar_levels

WINDOW = 48, 96, 96

if __name__ == "__main__":
    abdomen, slice_mm, pixel_mm = load_model(), float(sys.argv[2]), float(sys.argv[3])
    recipe = replace(abdomen.stage.recipe, spacing_mm=(slice_mm, pixel_mm, pixel_mm))
    for (network, preset), settings in PRESETS.items():
        torch.manual_seed(0)
        fitted = replace(settings, planar_levels=planar_levels(recipe.spacing_mm))
        stage = Stage(fitted, recipe, WINDOW if fitted.needs_tiles else None)
        model = Model.untrained(replace(abdomen.description, stages=(stage,), seen=()))
        save_model(model, Path(sys.argv[1], f"{network}_{preset}.safetensors"))
