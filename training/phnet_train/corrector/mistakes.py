"""Wrong masks to learn from: a segmenter's own, and made-up ones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from phnet.volume import Box, Grid, Volume, box_around
from phnet_train.corrector.cases import Case
from phnet_train.corrector.shapes import smooth_noise

Mask = NDArray[np.bool_]
_ROOM_MM = 24  # around an organ, for spills


@dataclass(frozen=True, eq=False)
class Target:
    """One organ of one case."""

    case: Case
    label: int

    @cached_property
    def box(self) -> Box:
        """Of the label maps, around the organ."""
        room = (_ROOM_MM / self.case.coarse.grid.spacing_mm).astype(int)
        return box_around(self.case.truth == self.label, room) or ()

    @cached_property
    def grid(self) -> Grid:
        return self.case.coarse.grid.cropped(self.box)

    @cached_property
    def truth(self) -> Volume:
        return Volume(self.case.truth[self.box] == self.label, self.grid.ijk_to_ras)

    @cached_property
    def surface(self) -> NDArray[np.intp]:
        truth = self.truth.voxels
        return np.argwhere(truth & ~ndimage.binary_erosion(truth))

    def guess(self, n: int) -> Mask:
        return self.case.guesses[n][self.box] == self.label


def wrong_mask(target: Target, random: np.random.Generator) -> Mask:
    """An empty mask, a segmenter's, or one with a part cut off or stuck on."""
    truth, guesses = target.truth.voxels, len(target.case.guesses)
    if random.random() < 0.15:
        return np.zeros_like(truth)
    if guesses and random.random() < 0.8:
        mask = target.guess(int(random.integers(guesses)))
        if random.random() < 0.7:
            return mask
    else:
        mask = truth if random.random() < 0.6 else np.roll(truth, random.integers(-1, 2, 2), (1, 2))
    if random.random() < 0.5:
        return mask & ~_lump(target, random.uniform(0.4, 2.2), random)
    return mask | _spill(target, random)


def _lump(target: Target, size: float, random: np.random.Generator) -> Mask:
    """An uneven ball on the organ's surface. Size 1 is that of a ball of the organ's volume."""
    shape, spacing = target.grid.shape, target.grid.spacing_mm
    radius = size * 6.2 * (np.count_nonzero(target.truth.voxels) * target.grid.voxel_ml) ** (1 / 3)
    scales = spacing / radius * np.exp(random.normal(0, 0.25, 3))
    d, h, w = (
        (((np.arange(n) - centre) * scale) ** 2).astype(np.float32)
        for n, centre, scale in zip(shape, random.choice(target.surface), scales, strict=True)
    )
    return d[:, None, None] + h[:, None] + w < 1 + 0.3 * smooth_noise(shape, 7, random)


def _spill(target: Target, random: np.random.Generator) -> Mask:
    """A lump beside the organ, or as much of it as looks like the organ."""
    lump = _lump(target, random.uniform(0.3, 1.1), random)
    box = box_around(lump, margin=2)
    if box and random.random() < 0.6:
        scan = target.case.coarse.voxels[target.box]
        low, high = np.percentile(scan[target.truth.voxels], (3, 97))
        slack = random.uniform(0, 0.7) * (high - low)
        alike = (scan[box] > low - slack) & (scan[box] < high + slack)
        lump[box] &= ndimage.uniform_filter(alike.astype(np.float32), (1, 5, 5)) > 0.45
    return lump
