"""Randomly placed and warped patches of the prepared scans."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from phnet_train import team
from phnet_train.batch import Batch
from phnet_train.data.prepared import PLACES, TrainingScan
from phnet_train.intensity import vary_intensity
from phnet_train.plan import Plan
from phnet_train.warping import Warp

_ON_AN_ORGAN = 0.7  # the share of patches; each organ is chosen as often as any other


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
            centre, places = rng.uniform(0, scan.grid.shape), None
            if organ is not None:
                places = array("places")[organ : organ + 1][0].cpu().numpy()
                centre = places[rng.integers(PLACES)] + rng.uniform(-0.3, 0.3, 3) * shape
            warp = Warp.around(centre, scan.grid, shape, self.plan, rng, self.device)
            if places is not None and self.plan.swell and rng.random() < self.plan.swell:
                warp = warp.swollen(places, scan.grid, rng)
            image = warp.sampled(array("voxels"), scan.grid, scan.grid, "bilinear")
            labels = warp.sampled(array("classes"), scan.classes_grid, scan.grid, "nearest")
        return image, labels[0]


def _shape(plan: Plan, rng: np.random.Generator) -> tuple[int, ...]:
    """A whole scan seldom ends on MLPP's lattice, so an untiled network's patches must not."""
    if plan.stage.window:
        return plan.patch
    stride = np.array(plan.network.deepest_stride)
    trim = rng.integers(plan.network.period // stride) * (rng.random(3) < 0.5)
    return tuple(int(n) for n in plan.patch - trim * stride)


def _outside_the_view(shape: Sequence[int], rng: np.random.Generator) -> Tensor:
    """Beyond a scan's last slice or side, or outside a circle of reconstruction."""
    axes = torch.meshgrid(*(torch.linspace(-1, 1, n) for n in shape), indexing="ij")
    if rng.random() < 0.7:
        axis = rng.choice(3, p=(0.6, 0.2, 0.2))
        return axes[axis] * rng.choice((-1, 1)) > rng.uniform(0, 0.8)
    y, x = rng.uniform(-0.5, 0.5, 2)
    return torch.hypot(axes[1][:1] - y, axes[2][:1] - x) > rng.uniform(0.9, 1.4)
