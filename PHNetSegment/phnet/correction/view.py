"""What a corrector sees of a request. Training and correcting both come through here."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor
from torch.nn import functional as F

from phnet.correction import Click
from phnet.volume import Grid, Int3, Volume
from phnet.volume.grid import Matrix
from phnet.volume.resample import lattice

CHANNELS = ("scan", "contrast", "likeness", "mask", "clicks", "nearness", "added", "removed")
BACKGROUND, KEPT, ADDED, REMOVED = range(4)  # a corrector's classes
VOXEL = np.array([2.0, 1.0, 1.0])  # a view's proportions: most scans have thick slices
ZOOM = 1.6  # from one view to the next wider one

_SOFT_TISSUE_HU = (-125.0, 275.0)
_FINEST_MM_AT_MOST = 1.25
_Ints = NDArray[np.int_]


@dataclass(frozen=True, eq=False)
class Request:
    """New clicks of one kind, on an upright scan and an upright mask."""

    scan: Volume
    mask: Volume
    new: Sequence[Click]
    earlier: Sequence[Click] = ()

    @property
    def add(self) -> bool:
        return self.new[0].add

    @property
    def finest_mm(self) -> float:
        """The pixel size of the closest view that is worth taking."""
        return min(9 * self.scan.grid.voxel_ml ** (1 / 3), _FINEST_MM_AT_MOST)

    def grid(self, shape: Int3, pixel_mm: float) -> Grid:
        """A view's grid: along the scan's axes, and centred on the new clicks."""
        places = indices(self.new, self.scan.grid)
        centre = (places.min(axis=0) + places.max(axis=0)) / 2
        steps = VOXEL * pixel_mm / self.scan.grid.spacing_mm
        return self.scan.grid.derived(shape, np.diag(steps), centre - steps * np.divide(shape, 2))

    @cached_property
    def window(self) -> tuple[float, float]:
        """The values that become 0 and 1.

        A CT gets the window in which one would read the organ, so what lies beyond it never
        counts. Any other scan gets the range of the values around the clicks.
        """
        sparse = self.scan.voxels[
            tuple(slice(None, None, n // 24 + 1) for n in self.scan.grid.shape)
        ]
        grid = self.grid((12, 24, 24), 4 * self.finest_mm)
        around = sampled(self.scan, grid).numpy()
        if np.mean(sparse < -90) < 0.01:  # neither fat nor air
            low, high = np.percentile(around, (0.5, 99.5)).tolist()
            return low, high if high > low else low + 1
        within = around[sampled(self.mask, grid, continued=False).numpy() > 0.5]
        clicked = self.scan.voxels[tuple(voxels_at(self.new, self.scan.grid).T)]
        organ = float(np.median(within if within.size else np.nan_to_num(clicked, nan=-1000)))
        if organ < _SOFT_TISSUE_HU[0]:  # as a negative: the network is best at bright organs
            return -_SOFT_TISSUE_HU[0], 1.5 * organ
        return _SOFT_TISSUE_HU[0], _SOFT_TISSUE_HU[1] if organ <= 300 else 1.5 * organ

    def seen(self, grid: Grid) -> tuple[Tensor, Tensor]:
        """The scan and the mask on a view's grid, both from 0 to 1."""
        low, high = self.window
        image = (sampled(self.scan, grid, (min(low, high), max(low, high))) - low) / (high - low)
        return image, sampled(self.mask, grid, continued=False)

    def channels(self, image: Tensor, mask: Tensor, grid: Grid) -> Tensor:
        """The network's input, in the order of `CHANNELS`."""
        clicks, nearness = spots(self.new, grid, 1.5), spots(self.new, grid, 12)
        contrast = image - (image * clicks**2).sum() / (clicks**2).sum().clamp(min=1e-6)
        added, removed = (
            spots([click for click in self.earlier if click.add == add], grid, 2.5)
            for add in (True, False)
        )
        return torch.stack(
            [
                3 * image - 1.2,
                torch.tanh(contrast / 0.12),
                torch.exp(-((contrast / 0.06) ** 2)),
                mask,
                3 * clicks,
                (nearness + 0.25) * (1 if self.add else -1),
                2 * added,
                2 * removed,
            ]
        )


def indices(clicks: Sequence[Click], grid: Grid) -> Matrix:
    """Where clicks lie in a grid, as rows of fractional indices."""
    ras = np.array([(*click.ras, 1) for click in clicks], np.float64).reshape(-1, 4)
    return (ras @ np.linalg.inv(grid.index_to_ras).T)[:, :3]


def voxels_at(clicks: Sequence[Click], grid: Grid) -> NDArray[np.intp]:
    """The indices of the voxels that are nearest to clicks."""
    return np.clip(indices(clicks, grid).round(), 0, np.subtract(grid.shape, 1)).astype(np.intp)


def spots(clicks: Sequence[Click], grid: Grid, pixels: float) -> Tensor:
    """A bell of height 1 at each click, whose standard deviation is that many pixels."""
    sigmas = pixels * grid.spacing_mm[2] / grid.spacing_mm
    d, h, w = (
        torch.from_numpy(np.exp(-0.5 * ((np.arange(size) - along[:, None]) / sigma) ** 2)).float()
        for size, along, sigma in zip(grid.shape, indices(clicks, grid).T, sigmas, strict=True)
    )
    d, h, w = (F.threshold(bell, 1e-4, 0) for bell in (d, h, w))  # denormal numbers are slow
    bells = (d[:, :, None] * h[:, None]).permute(1, 2, 0) @ w
    return bells / bells.max().clamp(min=1)


def piece_at(region: NDArray[np.bool_], voxels: NDArray[np.intp]) -> NDArray[np.bool_]:
    """The connected pieces of a region that hold any of these voxels."""
    pieces, count = ndimage.label(region)
    chosen = np.zeros(count + 1, bool)
    chosen[pieces[tuple(voxels.T)]] = True
    chosen[0] = False
    return chosen[pieces]


def sampled(
    volume: Volume, grid: Grid, window: tuple[float, float] | None = None, continued: bool = True
) -> Tensor:
    """A volume's clipped values on any grid. Beyond its edges they are continued, or else 0.

    About two voxels a side are averaged for each result, so a wide view costs no more than a
    close one.
    """
    ratios = np.linalg.norm(grid.index_to(volume.grid)[:3, :3], axis=1) + 0.0123
    strides = np.maximum(ratios // 2, 1).astype(int)
    pools = np.maximum((ratios / strides).round(), 1).astype(int)
    corners, cells = grid.corners_in(volume.grid) + 0.0123, pools * strides
    starts = np.floor(corners.min(axis=0) - cells).astype(int)
    stops = np.floor(corners.max(axis=0) + 2 * cells).astype(int)
    if continued:
        last = np.subtract(volume.grid.shape, 1)
        box = map(slice, starts.clip(0, last), stops.clip(1, last + 1), strides)
        part = volume.cropped(tuple(box))
    else:  # only whole cells are left out, so the others stay where they are
        starts += np.maximum(-starts // cells, 0) * cells
        stops = np.maximum(np.minimum(stops, volume.grid.shape + cells), starts + cells)
        part = _thinned(volume, starts, stops, strides)
    values = torch.from_numpy(part.voxels.astype(np.float32, order="C"))[None, None]
    values = (
        values.nan_to_num_(window[0]).clamp_(*window) if window else values.nan_to_num_(0, 0, 0)
    )
    pools = np.minimum(pools, part.grid.shape)
    if pools.max() > 1:
        values = F.avg_pool3d(values, pools.tolist(), ceil_mode=True)
    pooled = part.grid.derived(values.shape[2:], np.diag(pools), (pools - 1) / 2)
    to_unit_cube = np.eye(4)
    to_unit_cube[:3, :3] = np.diag(2 / np.array(pooled.shape))
    to_unit_cube[:3, 3] = 1 / np.array(pooled.shape) - 1
    places = lattice(grid.shape, (to_unit_cube @ grid.index_to(pooled))[[2, 1, 0]], values.device)
    padding = "border" if continued else "zeros"
    return F.grid_sample(values, places[None], padding_mode=padding, align_corners=False)[0, 0]


def _thinned(volume: Volume, starts: _Ints, stops: _Ints, strides: _Ints) -> Volume:
    """A strided box that is 0 beyond the volume. So a mask looks the same however it is cropped."""
    grid = volume.grid.derived(-((starts - stops) // strides), np.diag(strides), starts)
    firsts = np.maximum(starts, starts % strides)
    held = volume.voxels[tuple(map(slice, firsts, np.maximum(stops, 0), strides))]
    voxels, at = np.zeros(grid.shape, held.dtype), (firsts - starts) // strides
    voxels[tuple(map(slice, at, at + held.shape))] = held
    return Volume(voxels, grid.ijk_to_ras)
