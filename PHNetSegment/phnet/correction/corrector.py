"""A network that knows no organs looks at a click from close by and from further and further."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage

from phnet.correction.view import (
    ADDED,
    CHANNELS,
    KEPT,
    REMOVED,
    ZOOM,
    Request,
    indices,
    piece_at,
    spots,
    voxels_at,
)
from phnet.errors import PHNetError
from phnet.inference.device import fastest_dtype
from phnet.inference.run import folded
from phnet.model.file import Model, load_model
from phnet.resources import resource
from phnet.volume import Grid, Int3, Volume, box_around
from phnet.volume.resample import resample

SHAPE: Int3 = (24, 48, 48)
_MOST_VIEWS = 7
_MERGED_VOXELS = 250_000


@dataclass(frozen=True)
class Settings:
    least_views: int = 3
    closeness: float = 1  # a view's weight is its pixel size to the minus this
    to_add: float = 0.4  # the probability from which a voxel is changed
    to_remove: float = 0.6
    near: float = 0.4
    far: float = 0.7
    reach: float = 16
    widen: float = 0.5
    shape: Int3 = SHAPE
    spot: float = 1.2
    first: float = 1


@dataclass(frozen=True, eq=False)
class _Opinion:
    """One view's probabilities that a voxel `changes`, and that it ends as the clicks say."""

    grid: Grid
    changes: NDArray[np.float32]
    agrees: NDArray[np.float32]


class Corrector:
    """A `Method` for `edit_for`. It runs on the CPU, where a view takes hundredths of a second."""

    def __init__(self, model: Model, settings: Settings = Settings()) -> None:
        if model.description.kind != "corrector" or model.description.channels != CHANNELS:
            raise PHNetError("This model is no corrector that this release can run.")
        cpu = torch.device("cpu")
        self._dtype, self._settings = fastest_dtype(cpu), settings
        self._network = folded(model.network).to(cpu, self._dtype).channels_last()

    def __call__(self, request: Request) -> Volume:
        """Widen the view until the change fits into it, and merge what all views say."""
        SHAPE = self._settings.shape
        places = indices(request.new, request.scan.grid) * request.scan.grid.spacing_mm
        pixel_mm = max(
            request.finest_mm * self._settings.first,
            1.3 * float(np.ptp(places, axis=0).max()) / SHAPE[2],
        )
        opinions, reaches = [], []
        for n in range(_MOST_VIEWS):
            grid = request.grid(SHAPE, pixel_mm * ZOOM**n)
            opinions.append(self._opinion(request, grid))
            likely, scanned = np.zeros(SHAPE, bool), grid.box_covering(request.scan.grid)
            likely[scanned] = opinions[-1].changes[scanned] > self._settings.widen
            piece = _piece(request, likely, grid)
            reaches.append(grid.cropped(box_around(piece, margin=3) or ()))
            fits = piece[1:-1, 2:-2, 2:-2].sum() == piece.sum()
            sees_all = request.scan.grid.box_covering(grid) == tuple(
                slice(0, size) for size in request.scan.grid.shape
            )
            if sees_all or (fits and n + 1 >= self._settings.least_views):
                break
        return self._decided(request, self._merged(opinions, _covering(reaches)))

    @torch.inference_mode()
    def _opinion(self, request: Request, grid: Grid) -> _Opinion:
        channels = request.channels(*request.seen(grid), grid)[None]
        scores = self._network(channels.to(self._dtype, memory_format=torch.channels_last_3d))
        p = scores[0].float().contiguous().softmax(dim=0).numpy()
        organ = p[KEPT] + p[ADDED]
        return (
            _Opinion(grid, p[ADDED], organ)
            if request.add
            else _Opinion(grid, p[REMOVED], 1 - organ)
        )

    def _merged(self, opinions: list[_Opinion], grid: Grid) -> _Opinion:
        """A weighted mean, in which close views count more, and a view fades towards its edges."""
        changes, agrees, total = np.zeros((3, *grid.shape), np.float32)
        for opinion in opinions:
            box = grid.box_covering(opinion.grid)
            part = grid.cropped(box)
            to_view = part.index_to(opinion.grid)
            d, h, w = (
                np.interp(
                    np.arange(n) * to_view[a, a] + to_view[a, 3], *_fade(opinion.grid.shape[a])
                )
                for a, n in enumerate(part.shape)
            )
            importance = opinion.grid.spacing_mm[2] ** -self._settings.closeness
            weight = (importance * d[:, None, None] * h[:, None] * w).astype(np.float32)
            for mean, values in ((changes, opinion.changes), (agrees, opinion.agrees)):
                mean[box] += weight * resample(Volume(values, opinion.grid.ijk_to_ras), part).voxels
            total[box] += weight
        total = np.maximum(total, 1e-12)
        return _Opinion(grid, changes / total, agrees / total)

    def _decided(self, request: Request, merged: _Opinion) -> Volume:
        """Only the piece at the clicks changes. Its rim is smooth, and meets the old mask's."""
        grid = merged.grid
        against = [click for click in request.earlier if click.add != request.add]
        said = (spots(request.new, grid, self._settings.spot) - spots(against, grid, 1.5)).numpy()
        least = self._settings.to_add if request.add else self._settings.to_remove
        lead = merged.agrees + said - least
        st = self._settings
        nearness = spots(
            request.new, grid, st.reach * request.finest_mm / grid.spacing_mm[2]
        ).numpy()
        sure = merged.changes + said > st.far + (st.near - st.far) * nearness + least - 0.5
        piece = _piece(request, (lead > 0) & sure, grid)
        near = ndimage.maximum_filter(piece, 3)
        return Volume(np.where(near, lead, np.minimum(lead, -0.25)), grid.ijk_to_ras)


@cache
def bundled_corrector() -> Corrector:
    return Corrector(load_model(resource("Models", "correction", "clicks.safetensors")))


def _piece(request: Request, region: NDArray[np.bool_], grid: Grid) -> NDArray[np.bool_]:
    clicked = voxels_at(request.new, grid)
    region[tuple(clicked.T)] = True
    return piece_at(region, clicked)


def _fade(size: int) -> tuple[list[float], list[float]]:
    return [-0.5, size / 4, size * 3 / 4, size - 0.5], [1e-3, 1, 1, 1e-3]


def _covering(grids: list[Grid]) -> Grid:
    """A grid over parallel ones, with the first one's voxels, or as fine as time allows."""
    corners = np.concatenate([grid.corners_in(grids[0]) for grid in grids])
    low, high = corners.min(axis=0), corners.max(axis=0)
    step = max((math.prod(high - low) / _MERGED_VOXELS) ** (1 / 3), 1)
    first = np.ceil(low / step - 0.0123)
    return grids[0].derived(
        np.floor(high / step + 0.0123) - first + 1, np.eye(3) * step, first * step
    )
