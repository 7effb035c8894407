"""Random changes to a patch's intensities, on its device."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from phnet_train.batch import IGNORED
from phnet_train.data.survey import Window
from phnet_train.plan import Plan

_UNENHANCED_HU = 40  # soft tissue without contrast agent
_BONE_HU = (180, 270)  # outside the organs, tissue is taken for bone more and more over this range
_FAT_HU, _NOISE_HU = -125, 20  # brightness is scaled from the first; the second is the most noise
_ORGAN_HU = 22  # the mean size of an organ's own change, which is now and then far larger
_THICKEST_MM = 7.5


def vary_intensity(patch: Tensor, classes: Tensor, plan: Plan, rng: np.random.Generator) -> Tensor:
    """Each channel of a patch on its own. A CT stays in its window, and what is blank stays so."""
    windows = plan.recipe.window_hu, *plan.recipe.more_windows_hu
    pairs = zip(patch, windows, strict=True)
    return torch.stack([_varied(one, classes, window, plan, rng) for one, window in pairs])


def _varied(
    patch: Tensor, classes: Tensor, window_hu: Window, plan: Plan, rng: np.random.Generator
) -> Tensor:
    original, dark, noise_level = patch, 0.0, 0.1
    if window_hu:
        width = window_hu[1] - window_hu[0]
        dark, noise_level = max(_FAT_HU - window_hu[0], 0) / width, min(_NOISE_HU / width, 0.05)
        if rng.random() < plan.enhancement:
            patch = _with_enhancement(patch, classes, window_hu, rng.uniform(0.1, 1.8))
        if plan.organ_contrast and rng.random() < plan.organ_contrast:
            patch = _with_organ_contrast(patch, classes, _ORGAN_HU / width, rng)
    elif rng.random() < plan.bias_field:
        patch = _with_bias_field(patch, rng)
    if rng.random() < 0.5:
        patch = patch.add((patch - dark).relu_() if dark else patch, alpha=rng.uniform(-0.15, 0.15))
    if rng.random() < plan.thick_slices:
        most = np.clip(_THICKEST_MM / plan.recipe.spacing_mm[0], 1.5, 3)
        patch = _with_thick_slices(patch, rng.uniform(1.2, most))
    if rng.random() < plan.blur:
        neighbour = 2 * np.exp(-0.5 / rng.uniform(0.5, 1) ** 2)  # a Gaussian's three middle taps
        for axis in range(3):
            patch = _smoothed(patch, axis, float(neighbour / (1 + neighbour)))
    if rng.random() < plan.contrast:
        patch = patch.mean().lerp(patch, rng.uniform(0.75, 1.25))
    if rng.random() < 0.25:
        generator = torch.Generator(patch.device).manual_seed(int(rng.integers(2**31)))
        noise = torch.randn(patch.shape, generator=generator, device=patch.device)
        patch = patch.add(noise, alpha=rng.uniform(0, noise_level))
    if patch is original:
        return patch
    return (patch.clamp(0, 1) if window_hu else patch) * original.sign().abs_()


def _smoothed(patch: Tensor, axis: int, share: float) -> Tensor:
    """Mix each voxel with the mean of its two neighbours along an axis."""
    lines = patch.movedim(axis, 0)
    ends = torch.cat([lines[:1], lines, lines[-1:]])
    return lines.lerp((ends[:-2] + ends[2:]) / 2, share).movedim(0, axis)


def _with_thick_slices(patch: Tensor, factor: float) -> Tensor:
    """Average the slices into fewer, and interpolate back, as `prepare` would with such a scan."""
    each = torch.eye(len(patch), device=patch.device)[None]
    thick = F.interpolate(each, max(round(len(patch) / factor), 1), mode="area")
    return torch.tensordot(F.interpolate(thick, len(patch), mode="linear")[0].T, patch, 1)


def _with_bias_field(patch: Tensor, rng: np.random.Generator) -> Tensor:
    """A smooth factor on the signal, which a z-scored scan counts from its darkest value."""
    knots = patch.new_tensor(np.exp(rng.normal(0, 0.15, (1, 1, 3, 3, 3))))
    field = F.interpolate(knots, patch.shape, mode="trilinear", align_corners=True)[0, 0]
    return patch.min().lerp(patch, field)


def _with_organ_contrast(
    patch: Tensor, classes: Tensor, size: float, rng: np.random.Generator
) -> Tensor:
    """Each organ is a little brighter or darker, as a fatty liver or a full stomach is."""
    change = patch.new_tensor(np.r_[0, rng.laplace(0, size, IGNORED - 1), 0])[classes.long()]
    for axis in range(3):  # or its edge would be sharper than any in a scan
        change = _smoothed(change, axis, 0.5)
    return patch + change


def _with_enhancement(
    patch: Tensor, classes: Tensor, window_hu: tuple[float, float], factor: float
) -> Tensor:
    """Scale what a contrast agent adds to soft tissue. Unlabelled bone stays."""
    low, high = window_hu
    hu = low + patch * (high - low)
    bone = ((hu - _BONE_HU[0]) / (_BONE_HU[1] - _BONE_HU[0])).clamp(0, 1) * (classes == 0)
    enhancement = (hu - _UNENHANCED_HU).relu() * (1 - bone)
    return patch + (factor - 1) * enhancement / (high - low)
