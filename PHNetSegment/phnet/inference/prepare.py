"""Bringing a scan to what a network expects. Training and segmenting both come through here."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.inference.suitability import require_hounsfield_units
from phnet.model.description import Recipe
from phnet.volume import Grid, Volume, box_around
from phnet.volume.resample import resample, rotate

MAX_VOXELS, MAX_SLICE_VOXELS = 2**28, 2**20  # once prepared
_SEARCH_SPACING_MM = 5.0
_FAT_HU = -125  # the body's outline is no denser, however bright a model's organs are
_TISSUE_HU = 8  # above the floor
_TOLERATED_TILT_DEGREES = 3.0  # training covers this, and turning a scan blurs it


@dataclass(frozen=True)
class Prepared:
    """A network's input. `scan_aligned` is its grid before any tilt was taken out."""

    volume: Volume
    scan_aligned: Grid


def prepare(scan: Volume, recipe: Recipe) -> Prepared:
    """Reorient, normalise, crop a CT to the body, and resample."""
    scan = scan.upright()
    if recipe.window_hu:
        require_hounsfield_units(scan)
        normalise = partial(_windowed, window_hu=recipe.window_hu)
        scan = _body(scan, min(recipe.window_hu[0], _FAT_HU))
    else:
        finite = scan.voxels[np.isfinite(scan.voxels)]
        normalise = partial(_z_scored, mean=float(finite.mean()), deviation=float(finite.std()))
    grid = scan.grid.respaced(recipe.spacing_mm)
    straight = grid.straightened() if grid.tilt_degrees > _TOLERATED_TILT_DEGREES else grid
    if math.prod(straight.shape) > MAX_VOXELS or math.prod(straight.shape[1:]) > MAX_SLICE_VOXELS:
        extent = " x ".join(f"{mm:.0f}" for mm in scan.grid.extent_mm[::-1])
        raise PHNetError(
            f"The scan spans {extent} mm, which is too large for this model's spacing of "
            f"{min(recipe.spacing_mm):g} mm. Check the scan's spacing and its units."
        )
    volume = resample(scan, grid, normalise)
    return Prepared(volume if straight is grid else rotate(volume, straight), grid)


def _windowed(voxels: NDArray[Any], window_hu: tuple[float, float]) -> NDArray[np.float32]:
    low, high = window_hu
    values = voxels.astype(np.float32, order="C")
    if voxels.dtype.kind == "f":
        values[np.isnan(values)] = low
    torch.from_numpy(values).clamp_(low, high).sub_(low).mul_(1 / (high - low))
    return values


def _z_scored(voxels: NDArray[Any], mean: float, deviation: float) -> NDArray[np.float32]:
    values = (voxels.astype(np.float32, order="C") - mean) / (deviation or 1)
    return np.nan_to_num(values, copy=False, nan=0, posinf=0, neginf=0)


def _body(scan: Volume, floor_hu: float) -> Volume:
    """Crop to the tissue that is thicker than a table top or a cable, with a margin.

    Nothing below the model's window counts, so a scan and its clipped copy get the same box.
    """
    steps = np.maximum(_SEARCH_SPACING_MM / scan.grid.spacing_mm + 0.01, 1).astype(int)
    sparse = scan.cropped(tuple(slice(None, None, step) for step in steps))
    tissue = np.pad(sparse.voxels > floor_hu + _TISSUE_HU, ((0, 0), (1, 1), (1, 1)))
    for axis in (1, 2):
        tissue = np.logical_and.reduce(np.moveaxis(sliding_window_view(tissue, 3, axis), -1, 0))
    box = box_around(tissue, margin=2)
    return scan.cropped(scan.grid.box_covering(sparse.grid.cropped(box))) if box else scan
