"""Batches of simulated clicks, also on what the corrector itself has left wrong."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation
from torch import Tensor

from phnet.correction import Click
from phnet.correction.edit import Method, applied, edit_for, part_of
from phnet.correction.view import (
    ADDED,
    REMOVED,
    VOXEL,
    ZOOM,
    Request,
    piece_at,
    sampled,
    spots,
)
from phnet.volume import Grid, Int3, Volume
from phnet.volume.resample import lattice
from phnet_train.batch import IGNORED, Batch
from phnet_train.corrector import user
from phnet_train.corrector.cases import Case
from phnet_train.corrector.mistakes import Mask, Target, wrong_mask

_POOL, _POOL_AT_LEAST = 400, 40
_MOST_CLICKS = 6


@dataclass(frozen=True, eq=False)
class Situation:
    """A wrong mask, and some ways in which a user might point at its largest error."""

    target: Target
    ways: tuple[Request, ...]
    extent_mm: float  # of that error


def weighted_targets(
    cases: Sequence[Case], share: float, left_out: Sequence[str] = ()
) -> dict[Target, float]:
    """A data set's organs, with weights that add up to `share` and favour the difficult ones."""
    targets = [
        Target(case, label)
        for case in cases
        for label in np.flatnonzero(np.bincount(case.truth.ravel()) >= 30).tolist()
        if label and case.organs[label - 1] not in left_out
    ]
    errors: dict[str, list[float]] = defaultdict(list)
    for target in targets:
        for guess in map(target.guess, range(len(target.case.guesses))):
            truth = target.truth.voxels
            wrong = np.count_nonzero(guess != truth)
            errors[target.case.organs[target.label - 1]].append(
                float(wrong / (np.count_nonzero(guess) + np.count_nonzero(truth)))
            )
    weights = np.array(
        [
            0.01 + np.mean(errors[target.case.organs[target.label - 1]] or [0]) ** 2
            for target in targets
        ]
    )
    return dict(zip(targets, share * weights / weights.sum(), strict=True))


class Examples:
    """A pool of situations that is renewed bit by bit, since one serves for several views."""

    def __init__(self, targets: dict[Target, float], seed: int) -> None:
        self._targets, self._weights = list(targets), np.array(list(targets.values()))
        self._random = np.random.default_rng(seed)
        self._pool: deque[Situation] = deque(maxlen=_POOL)
        while len(self._pool) < _POOL_AT_LEAST:
            self.add_mistake()

    def add_mistake(self) -> None:
        chosen = self._random.choice(len(self._targets), p=self._weights / self._weights.sum())
        target = self._targets[chosen]
        self._add(target, wrong_mask(target, self._random), ())

    def add_sequel(self, method: Method) -> None:
        """Let a method answer one situation's click, and keep what is then still wrong."""
        before = self._any()
        way, scan = before.ways[0], before.target.case.coarse
        if len(way.earlier) < _MOST_CLICKS:
            edit = edit_for(scan, way.mask, way.new, way.earlier, method=method)
            mask = part_of(applied(way.mask, scan.grid, edit), scan.grid, before.target.box)
            self._add(before.target, mask, (*way.earlier, *way.new))

    def batch(self, size: int, shape: Int3) -> Batch:
        images, classes = zip(
            *(self._example(self._any(), shape) for _ in range(size)), strict=True
        )
        channels_last = torch.stack(images).contiguous(memory_format=torch.channels_last_3d)
        return Batch(channels_last, torch.stack(classes))

    def _any(self) -> Situation:
        return self._pool[self._random.integers(len(self._pool))]

    def _add(self, target: Target, mask: Mask, earlier: tuple[Click, ...]) -> None:
        error = user.largest_error(mask, target.truth.voxels, target.grid)
        if error is None:
            return
        piece, add = error
        extent_mm = float(piece.grid.extent_mm.max())
        if piece.voxels.size > 100_000:  # every other pixel is enough to click on, and faster
            thinned = piece.cropped((slice(None), slice(None, None, 2), slice(None, None, 2)))
            piece = thinned if thinned.voxels.any() else piece
        depth = user.depths(piece)
        middle = user.middle(piece, depth, add)
        hasty = [user.hasty(piece, depth, add, self._random) for _ in range(2)]
        volume = Volume(mask, target.grid.ijk_to_ras)
        careful, *others = (
            Request(target.case.scan, volume, new, earlier)
            for new in ([middle], hasty[:1], hasty[1:], user.stroke(piece, hasty[0], self._random))
        )
        self._pool.append(Situation(target, (*[careful] * 4, *others), extent_mm))

    def _example(self, situation: Situation, shape: Int3) -> tuple[Tensor, Tensor]:
        random, target = self._random, situation.target
        request = situation.ways[random.integers(len(situation.ways))]
        # Every zoom that correcting would try, so that a view's zoom gives nothing away.
        error, whole = (
            log(mm / shape[2] / request.finest_mm, ZOOM)
            for mm in (1.5 * situation.extent_mm, 1.5 * request.scan.grid.extent_mm.max())
        )
        zoom = ZOOM ** random.uniform(-0.3, max(min(max(error, 1.3), whole), 0) + 0.3)
        grid = _warped(request.grid(shape, request.finest_mm * zoom), random)
        image, mask = request.seen(grid)
        truth = sampled(target.truth, grid, continued=False)
        classes = _classes(request, mask.numpy() > 0.5, truth.numpy() > 0.5, grid)
        places = lattice(grid.shape, grid.index_to(request.scan.grid), image.device) + 0.5
        classes[((places < 0) | (places > torch.tensor(request.scan.grid.shape))).any(-1)] = IGNORED
        return request.channels(_retoned(image, random), mask, grid), classes


def _classes(request: Request, mask: Mask, truth: Mask, grid: Grid) -> Tensor:
    """The clicked error is to change, without its thin outskirts. Other errors do not count."""
    error = truth > mask if request.add else mask > truth
    closeness = spots(request.new, grid, 4).numpy()
    thick = ndimage.uniform_filter(error.astype(np.float32), (3, 5, 5)) > 0.35
    meant = error & (ndimage.maximum_filter(thick, (3, 7, 7)) | (closeness > 0.02))
    classes = np.where(mask == truth, mask, IGNORED)
    classes[piece_at(meant, np.argwhere(closeness > 0.85))] = ADDED if request.add else REMOVED
    return torch.from_numpy(classes.astype(np.int64))


def _warped(grid: Grid, random: np.random.Generator) -> Grid:
    """Turned and stretched about its centre. Most views keep the patient's directions."""
    turn = Rotation.from_rotvec(random.normal(0, (14, 8, 8)), degrees=True).as_matrix()
    if random.random() < 0.25:
        turn = turn[:, [0, *random.permutation((1, 2))]] * random.choice((-1, 1), 3)
    steps = turn * np.exp(random.normal(0, 0.12, 3)) * VOXEL / VOXEL[:, None]
    centre = np.divide(grid.shape, 2)
    return grid.derived(grid.shape, steps, centre - steps @ centre)


def _retoned(image: Tensor, random: np.random.Generator) -> Tensor:
    """With other contrast and noise, and now and then as a negative."""
    knots = np.linspace(0, 1, 5)
    tones = np.cumsum([0, *np.exp(random.normal(0, 0.3, 4))])
    values = np.interp(image.numpy(), knots, tones / tones[-1] * random.uniform(0.85, 1.15))
    if random.random() < 0.15:
        values = ndimage.gaussian_filter(values, (0, *[random.uniform(0.4, 1)] * 2))
    if random.random() < 0.4:
        values += random.standard_normal(values.shape, np.float32) * random.uniform(0, 0.05)
    toned = torch.from_numpy(values).float().clamp_(0, 1)
    return 1 - toned if random.random() < 0.08 else toned
