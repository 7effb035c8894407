"""Labelled scans, each with what segmenters made of it, and their files."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import phnet
from phnet.files import writing
from phnet.model.file import Model
from phnet.organs import name_key
from phnet.volume import Volume, box_around
from phnet_train.data.case import Labelled

_MASK_PIXEL_MM = 1.5  # finer masks would make simulating clicks slower than learning from them
_MARGIN_MM = 40


@dataclass(frozen=True, eq=False)
class Case:
    """An upright scan. Its label maps lie on every `steps`th voxel, and label n is organ n - 1."""

    name: str
    scan: Volume
    steps: tuple[int, ...]
    organs: tuple[str, ...]
    truth: np.typing.NDArray[np.uint8]
    guesses: np.typing.NDArray[np.uint8]  # (guess, depth, height, width)

    @property
    def coarse(self) -> Volume:
        """The scan on the label maps' grid."""
        return self.scan.cropped(tuple(slice(None, None, step) for step in self.steps))


def make_case(name: str, given: Labelled, models: Sequence[Model], seed: int) -> Case:
    """Crop a case to its organs, and let each model segment a spoilt copy."""
    scan = given.scan
    organs = {organ.label: replace(organ, label=n) for n, organ in enumerate(given.mask.organs, 1)}
    steps = tuple(
        np.maximum((_MASK_PIXEL_MM / scan.grid.spacing_mm - 0.01).round(), 1).astype(int).tolist()
    )
    thinned = tuple(slice(None, None, step) for step in steps)
    truth = given.mask.cropped(thinned).relabelled(organs).voxels
    margins = (_MARGIN_MM / scan.grid.spacing_mm / steps).astype(int)
    box = box_around(truth, margins) or box_around(~truth) or ()
    scan = scan.cropped(
        tuple(slice(s.start * n, s.stop * n) for s, n in zip(box, steps, strict=True))
    )
    guesses = np.zeros((len(models), *truth[box].shape), np.uint8)
    case = Case(name, scan, steps, tuple(o.name for o in organs.values()), truth[box], guesses)
    random = np.random.default_rng(seed)
    labels = {name_key(organ.name): organ.label for organ in organs.values()}
    for guess, model in zip(guesses, models, strict=True):
        found = phnet.segment(_spoilt(case.coarse, random), model, device="cpu")
        for organ in found.organs:
            guess[found.voxels == organ.label] = labels.get(name_key(organ.name), 0)
    return case


def _spoilt(scan: Volume, random: np.random.Generator) -> Volume:
    """Turned, stretched and with other contrast, so that a model errs even on a scan it knows."""
    warp = np.eye(4)
    turn = Rotation.from_rotvec(random.normal(0, (2, 2, 18)), degrees=True).as_matrix()
    warp[:3, :3] = turn * np.exp(random.normal(-0.08, 0.16, 3))
    voxels = scan.voxels.astype(np.float32)
    tissue = np.maximum(voxels - max(float(voxels.min()), -60), 0)
    noise = random.standard_normal(voxels.shape, np.float32) * random.uniform(0, 0.15)
    voxels += tissue * (np.float32(random.uniform(-0.45, 0.35)) + noise)
    return replace(scan, voxels=voxels, ijk_to_ras=warp @ scan.ijk_to_ras)


def save_case(case: Case, folder: Path) -> None:
    with writing(folder / f"{case.name}.npz") as draft:
        np.savez(
            draft,
            scan=np.ascontiguousarray(case.scan.voxels),
            ijk_to_ras=case.scan.ijk_to_ras,
            steps=case.steps,
            organs=case.organs,
            truth=case.truth,
            guesses=case.guesses,
        )


def load_case(path: Path) -> Case:
    with np.load(path) as file:
        scan = Volume(file["scan"], file["ijk_to_ras"])
        steps, organs = tuple(file["steps"].tolist()), tuple(file["organs"].tolist())
        return Case(path.stem, scan, steps, organs, file["truth"], file["guesses"])
