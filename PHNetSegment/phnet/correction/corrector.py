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

SHAPE: Int3 = (20, 40, 40)  # as in training: in a larger view the network overshoots
_LEAST_VIEWS, _MOST_VIEWS = 2, 7
_MERGED_VOXELS = 250_000
# The probabilities from which a voxel changes. Dice suffers more from a gap than from a spill.
_TO_ADD, _TO_REMOVE = 0.45, 0.65
_DISTRUST = 0.1  # that much more is asked far from the clicks, and less at them
_TRUSTED_PIXELS = 16


@dataclass(frozen=True, eq=False)
class _Opinion:
    """One view's probabilities that a voxel `changes`, and that it ends as the clicks say."""

    grid: Grid
    changes: NDArray[np.float32]
    agrees: NDArray[np.float32]


class Corrector:
    """A `Method` for `edit_for`. It runs on the CPU, where a view takes hundredths of a second."""

    def __init__(self, model: Model) -> None:
        if model.description.kind != "corrector" or model.description.channels != CHANNELS:
            raise PHNetError("This model is no corrector that this release can run.")
        cpu = torch.device("cpu")
        self._dtype = fastest_dtype(cpu)
        self._network = folded(model.network).to(cpu, self._dtype).channels_last()

    def __call__(self, request: Request) -> Volume:
        """Widen the view until the change fits into it, and merge what all views say."""
        scan = request.scan.grid
        stroke_mm = float(np.ptp(indices(request.new, scan) * scan.spacing_mm, axis=0).max())
        pixel_mm = max(request.finest_mm, 1.3 * stroke_mm / SHAPE[2])
        opinions, reaches = [], []
        for n in range(_MOST_VIEWS):
            grid = request.grid(SHAPE, pixel_mm * ZOOM**n)
            opinions.append(self._opinion(request, grid))
            likely, scanned = np.zeros(SHAPE, bool), grid.box_covering(scan)
            likely[scanned] = opinions[-1].changes[scanned] > 0.5
            piece = _piece(request, likely, grid)
            reaches.append(grid.cropped(box_around(piece, margin=3) or ()))
            fits = piece[1:-1, 2:-2, 2:-2].sum() == piece.sum()
            sees_all = scan.cropped(scan.box_covering(grid)).shape == scan.shape
            if sees_all or (fits and len(opinions) >= _LEAST_VIEWS):
                break
        return _decided(request, _merged(opinions, _covering(reaches)))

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


@cache
def bundled_corrector() -> Corrector:
    return Corrector(load_model(resource("Models", "correction", "clicks.safetensors")))


def _merged(opinions: list[_Opinion], grid: Grid) -> _Opinion:
    """A weighted mean, in which close views count more, and a view fades towards its edges."""
    changes, agrees, total = np.zeros((3, *grid.shape), np.float32)
    for opinion in opinions:
        box = grid.box_covering(opinion.grid)
        part = grid.cropped(box)
        to_view = part.index_to(opinion.grid)
        d, h, w = (
            np.interp(np.arange(n) * to_view[a, a] + to_view[a, 3], *_fade(opinion.grid.shape[a]))
            for a, n in enumerate(part.shape)
        )
        weight = (d[:, None, None] * h[:, None] * w / opinion.grid.spacing_mm[2]).astype(np.float32)
        for mean, values in ((changes, opinion.changes), (agrees, opinion.agrees)):
            mean[box] += weight * resample(Volume(values, opinion.grid.ijk_to_ras), part).voxels
        total[box] += weight
    total = np.maximum(total, 1e-12)
    return _Opinion(grid, changes / total, agrees / total)


def _decided(request: Request, merged: _Opinion) -> Volume:
    """Only the piece at the clicks changes. Its rim is smooth, and meets the old mask's."""
    grid, least = merged.grid, _TO_ADD if request.add else _TO_REMOVE
    against = [click for click in request.earlier if click.add != request.add]
    said = (spots(request.new, grid, 1.2) - spots(against, grid, 1.5)).numpy()
    lead = merged.agrees + said - least
    trust = spots(request.new, grid, _TRUSTED_PIXELS * request.finest_mm / grid.spacing_mm[2])
    sure = merged.changes + said > least + _DISTRUST * (1 - 2 * trust.numpy())
    near = ndimage.maximum_filter(_piece(request, sure & (lead > 0), grid), 3)
    return Volume(np.where(near, lead, np.minimum(lead, -0.25)), grid.ijk_to_ras)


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
