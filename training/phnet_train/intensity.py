"""Random changes to a patch's intensities, on its device."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from phnet_train.plan import Plan

_UNENHANCED_HU = 40  # soft tissue without contrast agent
_BONE_HU = (180, 270)  # outside the organs, tissue is taken for bone more and more over this range


def vary_intensity(patch: Tensor, classes: Tensor, plan: Plan, rng: np.random.Generator) -> Tensor:
    """Vary enhancement, brightness, sharpness, contrast and noise. A CT stays in its window."""
    recipe = plan.recipe
    if plan.enhancement and recipe.window_hu and rng.random() < plan.enhancement:
        patch = _with_enhancement(patch, classes, recipe.window_hu, rng.uniform(0.1, 1.8))
    if rng.random() < 0.5:
        patch = patch * rng.uniform(0.85, 1.15)
    if rng.random() < 0.2:
        patch = _smoothed(patch, 0, rng.uniform(0.2, 0.6))  # as thicker slices would be
    if plan.blur and rng.random() < plan.blur:
        neighbour = 2 * np.exp(-0.5 / rng.uniform(0.5, 1) ** 2)  # a Gaussian's three middle taps
        for axis in range(3):
            patch = _smoothed(patch, axis, float(neighbour / (1 + neighbour)))
    if plan.contrast and rng.random() < plan.contrast:
        patch = patch.mean().lerp(patch, rng.uniform(0.75, 1.25))
    if rng.random() < 0.25:
        generator = torch.Generator(patch.device).manual_seed(int(rng.integers(2**31)))
        noise = torch.randn(patch.shape, generator=generator, device=patch.device)
        patch = patch + rng.uniform(0, 0.05) * noise * (patch != 0)
    return patch.clamp(0, 1) if recipe.window_hu else patch


def _smoothed(patch: Tensor, axis: int, share: float) -> Tensor:
    """Mix each voxel with the mean of its two neighbours along an axis."""
    lines = patch.movedim(axis, 0)
    ends = torch.cat([lines[:1], lines, lines[-1:]])
    return lines.lerp((ends[:-2] + ends[2:]) / 2, share).movedim(0, axis)


def _with_enhancement(
    patch: Tensor, classes: Tensor, window_hu: tuple[float, float], factor: float
) -> Tensor:
    """Scale what a contrast agent adds to soft tissue. Unlabelled bone stays."""
    low, high = window_hu
    hu = low + patch * (high - low)
    bone = ((hu - _BONE_HU[0]) / (_BONE_HU[1] - _BONE_HU[0])).clamp(0, 1) * (classes == 0)
    enhancement = (hu - _UNENHANCED_HU).relu() * (1 - bone)
    return patch + (factor - 1) * enhancement / (high - low)
