"""Moving voxels from one grid to another."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from phnet.volume.grid import Grid, Matrix, box_around
from phnet.volume.volume import Volume

Convert = Callable[[NDArray[Any]], NDArray[np.float32]]

_SLICES_AT_ONCE = 8  # few enough for their float copies to stay in the processor's cache
_SLICES_A_PART, _MOST_SLICES = 32, 80  # of a source, and of its target
_BAND_ROWS = 48
_Band = tuple[slice, slice, Tensor]  # the targets made, the sources used, and their weights


def _as_float(voxels: NDArray[Any]) -> NDArray[np.float32]:
    return voxels.astype(np.float32, order="C")


def resample(volume: Volume, target: Grid, convert: Convert = _as_float) -> Volume:
    """Interpolate linearly onto a grid with the same axes, smoothing along those that shrink.

    One axis is done at a time, as a matrix product. `convert` makes contiguous floats of a few
    slices at a time, so that no float copy of the whole volume exists. Edges are continued.
    """
    to_source = target.index_to(volume.grid)
    depth, height, width = (
        _bands(volume.voxels.shape[axis], size, to_source[axis, axis], to_source[axis, 3])
        for axis, size in enumerate(target.shape)
    )
    first, last = min(used.start for _, used, _ in depth), max(used.stop for _, used, _ in depth)
    needed, planes = volume.voxels[first:last], torch.empty(last - first, *target.shape[1:])
    for start in range(0, len(needed), _SLICES_AT_ONCE):
        part = slice(start, start + _SLICES_AT_ONCE)
        source = torch.from_numpy(convert(needed[part]))
        rows = torch.cat([weights @ source[:, used] for _, used, weights in height], dim=1)
        for made, used, weights in width:
            planes[part, :, made] = rows[:, :, used] @ weights.T
    voxels = torch.from_numpy(np.empty(target.shape, np.float32))
    for made, used, weights in depth:
        sources = planes[used.start - first : used.stop - first]
        torch.mm(weights, sources.flatten(1), out=voxels[made].flatten(1))
    return Volume(voxels.numpy(), target.ijk_to_ras)


def regrid(volume: Volume, target: Grid, convert: Convert = _as_float) -> Volume:
    """As `resample`, from an upright volume to any upright grid. What it does not cover is 0."""
    result = Volume(np.zeros(target.shape, np.float32), target.ijk_to_ras)
    box = target.box_covering(volume.grid)
    if not result.voxels[box].size:
        return result
    part = target.cropped(box)
    if not part.is_parallel_to(volume.grid):  # turned at the coarser spacing, where that is cheap
        spacing = np.maximum(volume.grid.spacing_mm, part.spacing_mm)
        coarse = volume.grid.respaced(spacing)
        needed = coarse.cropped(coarse.box_covering(part, margin=2))
        if not all(needed.shape):
            return result
        volume = rotate(resample(volume, needed, convert), part.respaced(spacing))
        convert = _as_float
    result.voxels[box] = resample(volume, part, convert).voxels
    return result


def parts_reached(source: Volume, target: Volume) -> Iterator[Volume]:
    """Views of `target`, of few slices each, beyond which interpolating `source` gives only 0."""
    for start in range(0, len(source.voxels), _SLICES_A_PART):
        slab = source.cropped(np.s_[start : start + _SLICES_A_PART, :, :])
        if held := box_around(slab.voxels):
            reach = slab.grid.cropped(held).widened(1)
            if target.voxels[box := target.grid.box_covering(reach, margin=1)].size:
                part = target.cropped(box)
                for first in range(0, len(part.voxels), _MOST_SLICES):
                    yield part.cropped(np.s_[first : first + _MOST_SLICES, :, :])


def _bands(sources: int, targets: int, step: float, first: float) -> list[_Band]:
    """Tent filters as wide as the coarser spacing, in blocks that leave out the matrix's zeros."""
    reach = max(abs(step), 1)
    bands = []
    for start in range(0, targets, _BAND_ROWS):
        made = slice(start, min(start + _BAND_ROWS, targets))
        centres = np.clip(first + step * np.arange(targets)[made], 0, sources - 1)
        # Rounded, so that the last digits of a header's matrix seldom change a result.
        tents = np.maximum(1 - np.abs(centres[:, None] - np.arange(sources)) / reach, 0).round(4)
        touched = np.flatnonzero(tents.any(axis=0))
        used = slice(touched[0], touched[-1] + 1)
        weights = tents[:, used] / tents.sum(axis=1, keepdims=True)
        bands.append((made, used, torch.from_numpy(weights).float()))
    return bands


def rotate(volume: Volume, target: Grid, outside: float = 0) -> Volume:
    """Interpolate linearly onto a grid of like spacing with any axes."""
    source = torch.from_numpy(_as_float(volume.voxels)).sub_(outside)
    voxels, matrix = np.empty(target.shape, np.float32), target.index_to(volume.grid)
    for start in range(0, len(voxels), _SLICES_AT_ONCE):
        part = slice(start, start + _SLICES_AT_ONCE)
        places = lattice(target.shape, matrix, source.device, part)
        torch.add(sample_linear(source, places), outside, out=torch.from_numpy(voxels[part]))
    return Volume(voxels, target.ijk_to_ras)


def lattice(
    shape: tuple[int, ...], matrix: Matrix, device: torch.device, slices: slice = np.s_[:]
) -> Tensor:
    """`matrix` applied to each index in `shape`'s slices: a (depth, height, width, 3) tensor."""
    columns = torch.tensor(matrix[:3].T, dtype=torch.float32, device=device)
    d, h, w = (
        torch.arange(n, device=device)[:, None] * columns[axis] for axis, n in enumerate(shape)
    )
    return (d[slices] + columns[3])[:, None, None] + h[:, None] + w


def moved(places: Tensor, matrix: Matrix) -> Tensor:
    """`matrix` applied to a (..., 3) tensor of indices."""
    affine = places.new_tensor(matrix[:3])
    return (places @ affine[:, :3].T).add_(affine[:, 3])


def sample_linear(voxels: Tensor, places: Tensor) -> Tensor:
    """The values at a (depth, height, width, 3) tensor of fractional indices; 0 outside."""
    unit_cube = ((2 * places + 1) / places.new_tensor(voxels.shape) - 1).flip(-1)
    return F.grid_sample(voxels[None, None], unit_cube[None], align_corners=False)[0, 0]
