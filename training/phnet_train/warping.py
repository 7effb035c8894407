"""Where in its scan each voxel of a patch comes from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from einops import einsum, rearrange
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from phnet.volume import Grid
from phnet.volume.resample import moved
from phnet_train.plan import Plan

Points = NDArray[np.float64]  # a scan's indices along the last axis

_ZOOM, _STRETCH = 0.18, 0.1  # natural logarithms, of all axes together and of each
_SWELL = (-0.35, 0.6)  # as those: from 1.4 times an organ's width to 0.55 times
_SWELL_STRETCH, _SWELL_SHIFT = 0.2, 0.15  # the second as a share of the reach
_REACH, _REACH_MM = 2.2, (20, 70)  # of a swelling, in the organ's standard deviations; its limits
_KNOTS = 4


@dataclass(frozen=True)
class Warp:
    """`places` is (depth, height, width, 3), and lies between the two `corners`."""

    places: Tensor
    corners: Points

    @classmethod
    def around(
        cls,
        centre: Points,
        grid: Grid,
        shape: Sequence[int],
        plan: Plan,
        rng: np.random.Generator,
        device: torch.device,
    ) -> Warp:
        """Crop, turn, zoom and bend, all in one."""
        knots = _knots(grid, centre, shape, plan, rng)
        d, h, w = (_tents(n).to(device) for n in shape)
        places = einsum(d.new_tensor(knots), w, "a b c x, w c -> a b w x")
        places = einsum(places, h, "a b w x, h b -> a h w x")
        corners = np.stack([knots.min(axis=(0, 1, 2)), knots.max(axis=(0, 1, 2))])
        return cls((d @ places.flatten(1)).view(*shape, 3), corners)

    def swollen(self, organ: Points, grid: Grid, rng: np.random.Generator) -> Warp:
        """Swell or shrink, and shift, the organ at these points. Its surroundings give way.

        A few scans hold few sizes of a gallbladder or a stomach, and patients have all of them.
        """
        spread_mm = (organ * grid.spacing_mm).std(axis=0)
        reach = np.clip(_REACH * spread_mm, *_REACH_MM) / grid.spacing_mm
        growth = np.expm1(rng.uniform(*_SWELL) + rng.uniform(-1, 1, 3) * _SWELL_STRETCH)
        shift = rng.uniform(-1, 1, 3) * _SWELL_SHIFT * reach
        on_device = self.places.new_tensor
        offsets = self.places - on_device(organ.mean(axis=0))
        nearness = (offsets.square() @ on_device(-0.5 / reach**2)).exp_()[..., None]
        places = self.places.addcmul(nearness, on_device(shift).addcmul(offsets, on_device(growth)))
        furthest = np.abs(growth) * reach * np.exp(-0.5) + np.abs(shift)
        return Warp(places, self.corners + np.outer((-1, 1), furthest))

    def sampled(self, array: Any, own: Grid, scan: Grid, mode: str) -> Tensor:
        """Read only the box that is needed of an array on its `own` grid; 0 outside the array."""
        to_own = scan.index_to(own)
        turn, shift = to_own[:3, :3], to_own[:3, 3]
        middle, half = turn @ self.corners.mean(axis=0) + shift, np.ptp(self.corners, axis=0) / 2
        low = np.clip(np.floor(middle - abs(turn) @ half), 0, np.subtract(own.shape, 1)).astype(int)
        high = np.clip(np.ceil(middle + abs(turn) @ half) + 1, low + 1, own.shape).astype(int)
        source = array[:, *map(slice, low.tolist(), high.tolist())].to(self.places.device).float()
        # grid_sample wants -1 to 1 across the box, and the last axis first.
        steps, offset = 2 * turn / (high - low)[:, None], (2 * (shift - low) + 1) / (high - low) - 1
        places = moved(self.places, np.column_stack([steps, offset])[[2, 1, 0]])
        # Each slice counts as a sample of its own, since torch shares out only those among cores.
        sources = source.expand(len(places), *source.shape)
        patch = F.grid_sample(sources, places[:, None], mode, align_corners=False)
        return rearrange(patch, "d c 1 h w -> c d h w")


def _tents(size: int) -> Tensor:
    """The (size, knots) weights of linear interpolation between the knots."""
    at = torch.linspace(0, _KNOTS - 1, size)
    return (1 - (at[:, None] - torch.arange(_KNOTS)).abs()).relu()


def _knots(
    grid: Grid, centre: Points, shape: Sequence[int], plan: Plan, rng: np.random.Generator
) -> Points:
    """(4, 4, 4, 3): the scan's indices at even steps across a patch."""
    size, scan_size, spacing = np.array(shape), np.array(grid.shape), grid.spacing_mm
    room = np.maximum(scan_size - size, 0) / 2 + 0.1 * size
    centre = np.clip(centre, (scan_size - 1) / 2 - room, (scan_size - 1) / 2 + room)
    half = (size - 1) / 2
    offsets = np.moveaxis(np.indices((_KNOTS,) * 3), 0, -1) / (_KNOTS - 1) * (size - 1) - half
    if rng.random() < plan.mirror:
        offsets[..., 2] *= -1
    if rng.random() >= plan.warp:
        return (centre - half).round() + half + offsets
    angles = rng.triangular(-1, 0, 1, 3) * plan.turn_degrees
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    zoom = np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_STRETCH, _STRETCH, 3))
    knots = centre + offsets @ (turn * zoom * spacing / spacing[:, None]).T
    return knots + rng.normal(0, plan.bend * size, knots.shape) * (rng.random() < 0.5)
