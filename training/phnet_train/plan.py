"""The settings of a training run: proposed from the data, and changed by a plan file."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from phnet.errors import PHNetError
from phnet.model.description import Recipe
from phnet.networks.settings import PHNetSettings, planar_levels
from phnet.schema import parse
from phnet.volume import Int3, Segmentation, Volume

_SCAN_VOXELS = 6e6  # a whole field of view; the body's box in it takes one pass on a laptop
_PATCH_VOXELS = 450_000


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    network: PHNetSettings
    patch: Int3
    batch: int = 2
    learning_rate: float = 0.012
    weight_decay: float = 0.05
    frozen_norms: float = 0.2  # the last share of the run, trained with the norms as they ship
    seed: int = 0

    def __post_init__(self) -> None:
        least = tuple(2 * period for period in self.network.period)
        if any(size < bound for size, bound in zip(self.patch, least, strict=True)):
            raise ValueError(f"patch must span two of the network's periods, {least}")
        if self.batch < 1 or self.learning_rate <= 0 or self.weight_decay < 0 or self.seed < 0:
            raise ValueError("batch and learning_rate must be above 0, and no setting below it")
        if not 0 <= self.frozen_norms < 1:
            raise ValueError(f"frozen_norms must be from 0 to below 1, not {self.frozen_norms}")


def propose_plan(cases: Iterable[tuple[Volume, Segmentation]], modality: str) -> Plan:
    """The median spacing, coarsened until a scan fits one pass, and a window around the organs."""
    spacings, extents, samples = [], [], []
    for scan, mask in cases:
        spacings.append(scan.grid.spacing_mm)
        extents.append(scan.grid.extent_mm)
        inside = scan.voxels[mask.voxels != 0]
        samples.append(inside[:: inside.size // 10_000 + 1])
    values = np.concatenate(samples)
    if not values.size:
        raise PHNetError("Every training mask is empty, so there is nothing to learn.")
    low, high = np.nanpercentile(values, [0.5, 99.5])
    window = (float(math.floor(low)), math.floor(high) + 1.0) if modality == "CT" else None

    spacing, extent = np.median(spacings, axis=0), np.median(extents, axis=0)
    while np.prod(extent / spacing) > _SCAN_VOXELS:
        spacing = np.maximum(spacing, spacing.min() * 1.02)
    d, h, w = (round(float(value), 2) for value in spacing)

    for lengths in ((6, 3), (4, 2), (2, 1)):  # the longest segments that scans and patches can hold
        network = PHNetSettings(segment_lengths=lengths, planar_levels=planar_levels((d, h, w)))
        patch = 2 * network.period[0], 2 * network.period[1], 2 * network.period[2]
        if math.prod(patch) <= _PATCH_VOXELS and (patch <= extent / spacing).all():
            break
    return Plan(Recipe((d, h, w), window), network, patch)


def amend_plan(plan: Plan, path: Path) -> Plan:
    """Replace the settings that a JSON file names, and keep the rest."""
    try:
        return parse(Plan, _merged(asdict(plan), json.loads(path.read_bytes())), "plan")
    except (OSError, ValueError) as error:
        raise PHNetError(f"Cannot use the plan {path}: {error}.") from error


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    return new
