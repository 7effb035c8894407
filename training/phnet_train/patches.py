"""Prepared scans that stay on the device, and the randomly warped patches cut from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from einops import rearrange
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional as F

from phnet.inference.prepare import prepare
from phnet.model.description import Recipe
from phnet.volume import Grid, Segmentation, Volume, box_around
from phnet.volume.resample import lattice, moved, sample_linear, sample_nearest
from phnet_train.dataset import fingerprint
from phnet_train.intensity import vary_intensity
from phnet_train.plan import Plan

_ON_AN_ORGAN = 0.7  # the share of patches; each organ is chosen as often as any other
_TURN_DEGREES = (20, 10, 10)  # about each axis. Nothing is mirrored: that would swap the sides.
_ZOOM, _STRETCH = 0.18, 0.1  # natural logarithms, of all axes together and of each


@dataclass(frozen=True)
class TrainingScan:
    """The classes keep the mask's own grid, so a patch's labels are interpolated only once."""

    voxels: Tensor
    grid: Grid
    classes: Tensor
    classes_grid: Grid
    organ_places: list[NDArray[np.float64]]  # of each organ present: some indices of `grid`
    organ_ml: dict[str, float]
    fingerprint: str

    @classmethod
    def of(
        cls, scan: Volume, mask: Segmentation, recipe: Recipe, device: torch.device
    ) -> TrainingScan:
        volume = prepare(scan, recipe).volume
        mask = mask.cropped(box_around(mask.voxels) or (slice(1),) * 3)
        class_of_label = np.zeros(256, np.uint8)
        class_of_label[[organ.label for organ in mask.organs]] = range(1, len(mask.organs) + 1)
        to_volume = mask.grid.index_to(volume.grid)
        places, volumes = [], {}
        for organ in mask.found():
            indices = np.argwhere(mask.voxels == organ.label)
            volumes[organ.name] = len(indices) * mask.grid.voxel_ml
            indices = indices[:: len(indices) // 2000 + 1]
            places.append(indices @ to_volume[:3, :3].T + to_volume[:3, 3])
        voxels, classes = (
            torch.from_numpy(array).to(device)
            for array in (volume.voxels, class_of_label[mask.voxels])
        )
        return cls(voxels, volume.grid, classes, mask.grid, places, volumes, fingerprint(scan))


def draw_batch(scans: list[TrainingScan], plan: Plan, step: int) -> tuple[Tensor, Tensor]:
    """Augmented patches and their classes. They depend on the seed and the step alone."""
    rng = np.random.default_rng([plan.seed, step])
    shape: tuple[int, ...] = plan.patch
    if not plan.stage.window:  # a whole scan seldom ends on MLPP's lattice, so patches must not
        stride = np.array(plan.network.deepest_stride)
        trim = rng.integers(plan.network.period // stride) * (rng.random(3) < 0.5)
        shape = tuple(int(n) for n in plan.patch - trim * stride)
    images, classes = [], []
    for index in _draw_scans(scans, plan, rng):
        scan = scans[index]
        places = _draw_places(scan, shape, plan.bend, rng)
        in_mask = moved(places, scan.grid.index_to(scan.classes_grid))
        classes.append(sample_nearest(scan.classes, in_mask))
        image = sample_linear(scan.voxels, places)
        images.append(vary_intensity(image, classes[-1], plan, rng))
    return torch.stack(images)[:, None], torch.stack(classes).long()


def _draw_scans(scans: list[TrainingScan], plan: Plan, rng: np.random.Generator) -> NDArray[Any]:
    empty = np.array([not scan.organ_places for scan in scans])
    if plan.empty_scans is None or empty.all() or not empty.any():
        return rng.choice(len(scans), plan.batch, replace=len(scans) < plan.batch)
    chances = np.where(
        empty, plan.empty_scans / empty.sum(), (1 - plan.empty_scans) / (~empty).sum()
    )
    return rng.choice(len(scans), plan.batch, p=chances)


def _draw_places(
    scan: TrainingScan, shape: tuple[int, ...], bend: float, rng: np.random.Generator
) -> Tensor:
    """Where a patch's voxels lie in the scan: crop, turn, zoom and bend, all in one."""
    size, scan_size, spacing = np.array(shape), np.array(scan.grid.shape), scan.grid.spacing_mm
    if scan.organ_places and rng.random() < _ON_AN_ORGAN:
        organ = scan.organ_places[rng.integers(len(scan.organ_places))]
        centre = rng.choice(organ) + rng.uniform(-0.3, 0.3, 3) * size
    else:
        centre = rng.uniform(0, scan_size)
    room = np.maximum(scan_size - size, 0) / 2 + 0.1 * size
    centre = np.clip(centre, scan_size / 2 - room, scan_size / 2 + room)

    angles = rng.triangular(-1, 0, 1, 3) * _TURN_DEGREES
    turn = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    zoom = np.exp(rng.uniform(-_ZOOM, _ZOOM) + rng.uniform(-_STRETCH, _STRETCH, 3))
    patch_to_scan = np.eye(4)
    patch_to_scan[:3, :3] = turn * zoom * spacing / spacing[:, None]
    patch_to_scan[:3, 3] = centre - patch_to_scan[:3, :3] @ (size - 1) / 2
    places = lattice(shape, patch_to_scan, scan.voxels.device)

    if rng.random() < 0.5:
        knots = places.new_tensor(rng.normal(0, bend * size, (4, 4, 4, 3)))
        knots = rearrange(knots, "d h w c -> 1 c d h w")
        shifts = F.interpolate(knots, shape, mode="trilinear", align_corners=True)
        places += rearrange(shifts, "1 c d h w -> d h w c")
    return places
