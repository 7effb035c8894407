"""Randomly placed and warped patches of the prepared scans."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from einops import einsum, rearrange
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from phnet_train import team
from phnet_train.batch import Batch
from phnet_train.data.prepared import PLACES, TrainingScan
from phnet_train.intensity import vary_intensity
from phnet_train.plan import Plan

Knots = NDArray[np.float64]  # (4, 4, 4, 3): a scan's indices at even steps across a patch

_ON_AN_ORGAN = 0.7  # the share of patches; each organ is chosen as often as any other
_TURN_DEGREES = (20, 10, 10)  # about each axis
_ZOOM, _STRETCH = 0.18, 0.1  # natural logarithms, of all axes together and of each
_KNOTS = 4


class Patches:
    """A patch depends on the seed, the step and its place in the whole team's batch alone."""

    def __init__(
        self,
        scans: Sequence[TrainingScan],
        classes: int,
        plan: Plan,
        device: torch.device,
        nestings: Iterable[tuple[int, int]] = (),
    ) -> None:
        self._may_hold = torch.zeros(classes, classes)
        self._may_hold[0] = 1
        for inner, outer in nestings:
            self._may_hold[outer, inner] = 1
        self.scans, self.classes, self.plan, self.device = list(scans), classes, plan, device
        holders = {n: [scan for scan in scans if n in scan.present] for n in range(1, classes)}
        self._holders = [(n, some) for n, some in holders.items() if some]
        self._empty = [scan for scan in scans if not scan.present]
        self._occupied = [scan for scan in scans if scan.present]

    def draw(self, step: int) -> Batch:
        plan, first = self.plan, team.rank() * self.plan.batch
        shape = _shape(plan, np.random.default_rng([plan.seed, step]))
        images, classes = [], []
        contoured = torch.ones(plan.batch, 1, self.classes)
        for n in range(plan.batch):
            rng = np.random.default_rng([plan.seed, step, first + n + 1])
            scan, organ = self.choose(rng)
            image, labels = self._cut(scan, organ, shape, rng)
            image = vary_intensity(image, labels, plan, rng)
            if rng.random() < plan.cut_off:
                outside = _outside_the_view(shape, rng).to(self.device)
                image, labels = image.masked_fill(outside, 0), labels.masked_fill(outside, 0)
            images.append(image)
            classes.append(labels)
            contoured[n, 0, list(scan.uncontoured)] = 0
        counts_as = contoured.mT * (torch.eye(self.classes) + self._may_hold * (1 - contoured))
        partial = None if contoured.all() else counts_as.to(self.device)
        return Batch(torch.stack(images), torch.stack(classes).long(), partial)

    def choose(self, rng: np.random.Generator) -> tuple[TrainingScan, int | None]:
        """A scan, and the class to centre on. So a rare organ or lesion is seen as often as any."""
        anywhere = self.scans
        if self.plan.empty_scans is not None and self._empty and self._occupied:
            if rng.random() < self.plan.empty_scans:
                return self._empty[rng.integers(len(self._empty))], None
            anywhere = self._occupied
        if self._holders and rng.random() < _ON_AN_ORGAN:
            organ, holders = self._holders[rng.integers(len(self._holders))]
            return holders[rng.integers(len(holders))], organ
        return anywhere[rng.integers(len(anywhere))], None

    def _cut(
        self, scan: TrainingScan, organ: int | None, shape: Sequence[int], rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        with scan.opened() as array:
            centre = rng.uniform(0, scan.grid.shape)
            if organ is not None:
                place = array("places")[organ : organ + 1][0, rng.integers(PLACES)].cpu().numpy()
                centre = place + rng.uniform(-0.3, 0.3, 3) * shape
            knots = _knots(scan, centre, shape, self.plan, rng)
            to_mask = scan.grid.index_to(scan.classes_grid)
            in_mask = knots @ to_mask[:3, :3].T + to_mask[:3, 3]
            image = self._sampled(array("voxels"), scan.grid.shape, knots, shape, "bilinear")
            labels = self._sampled(array("classes"), scan.classes_grid.shape, in_mask, shape)
        return image, labels[0]

    def _sampled(
        self,
        array: Any,
        size: Sequence[int],
        knots: Knots,
        shape: Sequence[int],
        mode: str = "nearest",
    ) -> Tensor:
        """Read only the box that the knots span, and interpolate in it; 0 outside the array."""
        low = np.clip(np.floor(knots.min(axis=(0, 1, 2))), 0, np.subtract(size, 1)).astype(int)
        high = np.clip(np.ceil(knots.max(axis=(0, 1, 2))) + 1, low + 1, size).astype(int)
        source = array[:, *map(slice, low.tolist(), high.tolist())].to(self.device).float()
        in_unit_cube = ((2 * (knots - low) + 1) / (high - low) - 1)[..., ::-1].copy()
        d, h, w = (_tents(n).to(self.device) for n in shape)
        places = einsum(source.new_tensor(in_unit_cube), w, "a b c x, w c -> a b w x")
        places = einsum(places, h, "a b w x, h b -> a h w x")
        places = (d @ places.flatten(1)).view(shape[0], 1, *shape[1:], 3)
        # Each slice counts as a sample of its own, since torch shares out only those among cores.
        sources = source.expand(shape[0], *source.shape)
        patch = F.grid_sample(sources, places, mode, align_corners=False)
        return rearrange(patch, "d c 1 h w -> c d h w")


def _tents(size: int) -> Tensor:
    """The (size, knots) weights of linear interpolation between the knots."""
    at = torch.linspace(0, _KNOTS - 1, size)
    return (1 - (at[:, None] - torch.arange(_KNOTS)).abs()).relu()


def _shape(plan: Plan, rng: np.random.Generator) -> tuple[int, ...]:
    """A whole scan seldom ends on MLPP's lattice, so an untiled network's patches must not."""
    if plan.stage.window:
        return plan.patch
    stride = np.array(plan.network.deepest_stride)
    trim = rng.integers(plan.network.period // stride) * (rng.random(3) < 0.5)
    return tuple(int(n) for n in plan.patch - trim * stride)


def _knots(
    scan: TrainingScan,
    centre: NDArray[np.float64],
    shape: Sequence[int],
    plan: Plan,
    rng: np.random.Generator,
) -> Knots:
    """Crop, turn, zoom and bend, all in one."""
    size, scan_size, spacing = np.array(shape), np.array(scan.grid.shape), scan.grid.spacing_mm
    room = np.maximum(scan_size - size, 0) / 2 + 0.1 * size
    centre = np.clip(centre, (scan_size - 1) / 2 - room, (scan_size - 1) / 2 + room)
    half = (size - 1) / 2
    offsets = np.moveaxis(np.indices((_KNOTS,) * 3), 0, -1) / (_KNOTS - 1) * (size - 1) - half
    if rng.random() < plan.mirror:
        offsets[..., 2] *= -1
    if rng.random() >= plan.warp:
        return (centre - half).round() + half + offsets
    angles = rng.triangular(-1, 0, 1, 3) * _TURN_DEGREES
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    zoom = np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_STRETCH, _STRETCH, 3))
    knots = centre + offsets @ (turn * zoom * spacing / spacing[:, None]).T
    return knots + rng.normal(0, plan.bend * size, knots.shape) * (rng.random() < 0.5)


def _outside_the_view(shape: Sequence[int], rng: np.random.Generator) -> Tensor:
    """Beyond a scan's last slice or side, or outside a circle of reconstruction."""
    axes = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in shape), indexing="ij")
    if rng.random() < 0.7:
        axis = rng.choice(3, p=(0.6, 0.2, 0.2))
        return axes[axis] * rng.choice((-1, 1)) > rng.uniform(0, 0.8)
    y, x = rng.uniform(-0.5, 0.5, 2)
    return torch.hypot(axes[1][:1] - y, axes[2][:1] - x) > rng.uniform(0.9, 1.4)
