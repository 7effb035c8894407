"""Random changes to a patch's intensities, on its device."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from phnet.model.description import Recipe

_UNENHANCED_HU = 40  # soft tissue without contrast agent
_BONE_HU = (180, 270)  # outside the organs, tissue is taken for bone more and more over this range


def vary_intensity(
    patch: Tensor, classes: Tensor, recipe: Recipe, rng: np.random.Generator
) -> Tensor:
    """Vary enhancement, brightness, slice thickness and noise. A CT stays within its window."""
    if recipe.window_hu and rng.random() < 0.5:
        patch = _with_enhancement(patch, classes, recipe.window_hu, rng.uniform(0.1, 1.8))
    if rng.random() < 0.5:
        patch = patch * rng.uniform(0.85, 1.15)
    if rng.random() < 0.2:
        ends = torch.cat([patch[:1], patch, patch[-1:]])
        patch = patch.lerp((ends[:-2] + ends[2:]) / 2, rng.uniform(0.2, 0.6))
    if rng.random() < 0.25:
        generator = torch.Generator(patch.device).manual_seed(int(rng.integers(2**31)))
        noise = torch.randn(patch.shape, generator=generator, device=patch.device)
        patch = patch + rng.uniform(0, 0.05) * noise * (patch != 0)
    return patch.clamp(0, 1) if recipe.window_hu else patch


def _with_enhancement(
    patch: Tensor, classes: Tensor, window_hu: tuple[float, float], factor: float
) -> Tensor:
    """Scale what a contrast agent adds to soft tissue, as another phase would. Bone stays."""
    low, high = window_hu
    hu = low + patch * (high - low)
    bone = ((hu - _BONE_HU[0]) / (_BONE_HU[1] - _BONE_HU[0])).clamp(0, 1) * (classes == 0)
    enhancement = (hu - _UNENHANCED_HU).relu() * (1 - bone)
    return patch + (factor - 1) * enhancement / (high - low)
