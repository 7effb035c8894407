"""Made-up scans, so that a corrector learns to follow edges and not only the organs it has met."""

from __future__ import annotations

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

from phnet.volume import Volume
from phnet_train.corrector.cases import Case

_SHAPE = (40, 72, 72)
_OBJECTS = 14


def smooth_noise(
    shape: tuple[int, ...], knots: int, random: np.random.Generator
) -> NDArray[np.float32]:
    """Noise of about unit size, which turns `knots` times along each axis."""
    coarse = torch.from_numpy(random.standard_normal((1, 1, knots, knots, knots), np.float32))
    return 1.7 * F.interpolate(coarse, shape, mode="trilinear", align_corners=True)[0, 0].numpy()


def made_up_case(seed: int) -> Case:
    """Lumps, plates and tubes that touch and hide each other, each with its tone and texture."""
    random = np.random.default_rng(seed)
    spacing = np.array([random.uniform(1.2, 3), 1.3, 1.3])
    extent = spacing * _SHAPE
    places = np.stack([a * mm for a, mm in zip(np.indices(_SHAPE), spacing, strict=True)], -1)
    bent = places + 4 * np.stack([smooth_noise(_SHAPE, 5, random) for _ in range(3)], -1)
    truth = np.zeros(_SHAPE, np.uint8)
    image = 0.4 + 0.1 * smooth_noise(_SHAPE, 12, random)
    for label, size in enumerate(np.geomspace(38, 5, _OBJECTS), 1):
        radii = size * np.exp(random.normal(0, 0.3, 3))
        radii *= [(1, 1, 1), (1, 1, 1), (8, 0.5, 0.5), (1.5, 1.5, 0.4)][random.integers(4)]
        axes = Rotation.from_rotvec(random.normal(0, 2, 3)).as_matrix() / radii
        offsets = (bent - extent * random.uniform(0.15, 0.85, 3)) @ axes
        distance = np.linalg.norm(offsets, axis=-1)
        inside = distance < 1
        texture = random.exponential(0.03) * smooth_noise(
            _SHAPE, int(random.integers(6, 30)), random
        )
        if random.random() < 0.3:  # a wall, or a seam of fat
            image[distance < 1 + 2 / size] = random.uniform()
        truth[inside], image[inside] = label, random.uniform() + texture[inside]
    image = ndimage.gaussian_filter(image, random.uniform(0.4, 1.1) / spacing)
    image += random.normal(0, random.exponential(0.02), _SHAPE)
    scan = Volume(image.astype(np.float32), np.diag([*spacing[::-1], 1]))
    organs = tuple(f"shape_{n}" for n in range(_OBJECTS))
    return Case(f"shapes_{seed}", scan, (1, 1, 1), organs, truth, np.zeros((0, *_SHAPE), np.uint8))
