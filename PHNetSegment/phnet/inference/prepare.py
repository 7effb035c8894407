"""Bringing a scan to what a network expects. Training and segmenting both come through here."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from phnet.errors import ChannelError, PHNetError
from phnet.inference.suitability import require_hounsfield_units, require_numbers, require_overlap
from phnet.model.description import Recipe
from phnet.volume import Grid, Volume, box_around
from phnet.volume.resample import Convert, regrid, resample, rotate

MAX_VOXELS, MAX_SLICE_VOXELS = 2**28, 2**20  # once prepared; the first for all channels
_SEARCH_SPACING_MM = 5.0
_FAT_HU = -125  # the body's outline is no denser, however bright a model's organs are
_TISSUE_HU = 8  # above the floor
_TOLERATED_TILT_DEGREES = 3.0  # training covers this, and turning a scan blurs it


@dataclass(frozen=True)
class Prepared:
    """A network's input. `scan_aligned` is its grid before any tilt was taken out."""

    voxels: NDArray[np.float32]  # (channel, depth, height, width)
    grid: Grid
    scan_aligned: Grid

    @property
    def volume(self) -> Volume:
        """The first channel."""
        return Volume(self.voxels[0], self.grid.ijk_to_ras)


def prepare(
    scan: Volume,
    recipe: Recipe,
    channels: Sequence[Volume] = (),
    slices: Callable[[Grid], slice] | None = None,
) -> Prepared:
    """Reorient, normalise, crop a CT to the body, and resample.

    Further `channels` may lie on any grid, and are 0 where they do not cover the scan. `slices`
    picks the part that is wanted of the network's grid.
    """
    if len(channels) != (wanted := len(recipe.more_windows_hu)):
        raise PHNetError(f"The model takes {wanted} further channels, not {len(channels)}.")
    scan = scan.upright()
    normalise = _normaliser(scan, recipe.window_hu)
    further = []
    for number, channel in enumerate(channels, 1):
        try:
            require_overlap(channel, scan)
            convert = _normaliser(channel, recipe.more_windows_hu[number - 1])
        except PHNetError as error:
            raise ChannelError(f"Channel {number} does not suit. {error}") from error
        further.append((channel.upright(), convert))
    if recipe.window_hu:
        scan = _body(scan, min(recipe.window_hu[0], _FAT_HU))
    aligned = scan.grid.respaced(recipe.spacing_mm)
    tilted = aligned.tilt_degrees > _TOLERATED_TILT_DEGREES
    grid = aligned.straightened() if tilted else aligned
    _check_size(grid, 1 + len(channels), scan)
    if slices:
        grid = grid.cropped((slices(grid), slice(None), slice(None)))
        aligned = aligned.cropped(aligned.box_covering(grid, margin=1)) if tilted else grid
    volumes = [resample(scan, aligned, normalise)]
    for channel, convert in further:  # turning blurs, so none is turned twice
        as_the_scan = aligned.is_parallel_to(channel.grid)
        volumes.append(regrid(channel, aligned if as_the_scan else grid, convert))
    arrays = [(v if v.grid.matches(grid) else rotate(v, grid)).voxels for v in volumes]
    return Prepared(np.stack(arrays) if channels else arrays[0][None], grid, aligned)


def _normaliser(scan: Volume, window_hu: tuple[float, float] | None) -> Convert:
    if window_hu:
        require_hounsfield_units(scan)
        return partial(_windowed, window_hu=window_hu)
    require_numbers(scan.voxels)
    mean, deviation = _mean_and_deviation(scan.voxels)
    return partial(_z_scored, mean=mean, deviation=deviation)


def _mean_and_deviation(voxels: NDArray[Any]) -> tuple[float, float]:
    """Of the finite voxels. It is pooled from the slices', since a copy of all would be large."""
    planes = (plane[np.isfinite(plane)].astype(np.float64) for plane in voxels)
    counts, means, variances = np.transpose([(p.size, p.mean(), p.var()) for p in planes if p.size])
    mean = np.average(means, weights=counts)
    return float(mean), math.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))


def _check_size(grid: Grid, channels: int, scan: Volume) -> None:
    if (
        channels * math.prod(grid.shape) > MAX_VOXELS
        or math.prod(grid.shape[1:]) > MAX_SLICE_VOXELS
    ):
        extent = " x ".join(f"{mm:.0f}" for mm in scan.grid.extent_mm[::-1])
        raise PHNetError(
            f"The scan spans {extent} mm, which is too large for this model's spacing of "
            f"{grid.spacing_mm.min():.3g} mm. Check the scan's spacing and its units."
        )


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
