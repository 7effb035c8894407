"""Proposing a plan that fits the data."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.model.description import Description, Recipe
from phnet.networks.settings import (
    MAX_LENGTH,
    PRESETS,
    EPTNetSettings,
    NetworkSettings,
    PHNetSettings,
    planar_levels,
)
from phnet.volume import Int3, Segmentation, Volume
from phnet_train.plan import Changes, Plan, changed

Sizes = NDArray[np.float64]

_FAST_SCAN_VOXELS = 6e6  # a whole field of view; the body's box in it takes one pass on a laptop
_PATCH_VOXELS = {"fast": 450_000, "paper": 2_000_000}
_BATCH_VOXELS, _LARGEST_BATCH = 200_000, 8
_LEAST_TOKENS = 4  # along each axis of a fast EPT-Net's DPT

# The fast PHNets, from that for the largest scans to that for the smallest.
_FAST_PHNETS = (
    PHNetSettings(),
    PHNetSettings(segment_lengths=(4, 2)),
    PHNetSettings(widths=(16, 32, 64, 128), blocks=(1, 1, 2, 2), segment_lengths=(4, 2)),
)


@dataclass(frozen=True)
class Survey:
    """The training scans' medians along S, A and R, and for a CT the organs' range of HU."""

    spacing_mm: Sizes
    extent_mm: Sizes
    window_hu: tuple[float, float] | None


def survey(cases: Iterable[tuple[Volume, Segmentation]], modality: str) -> Survey:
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
    return Survey(np.median(spacings, axis=0), np.median(extents, axis=0), window)


def make_plan(
    data: Survey, changes: Changes, architecture: str | None = None, preset: str | None = None
) -> Plan:
    """A preset fitted to the data. What `changes` sets is kept, and the rest is fitted to that."""
    changes = dict(changes)
    architecture = _agreed("network", architecture, changes.get("network", {}).get("architecture"))
    preset = _agreed("preset", preset, changes.pop("preset", None)) or "fast"
    if (key := (architecture or "phnet", preset)) not in PRESETS:
        known = ", ".join(" ".join(pair) for pair in PRESETS)
        raise PHNetError(f"There is no {key[0]} {preset}. The networks and presets are: {known}.")

    proposed = {"spacing_mm": _spacing(data, preset), "window_hu": data.window_hu}
    recipe = changed(Recipe, proposed, changes.get("recipe", {}), "plan.recipe")
    shape = data.extent_mm / recipe.spacing_mm
    network = _fitted(PRESETS[key], preset, recipe, shape)
    named = changes.get("network", {})
    levels = len(named["widths"] if isinstance(named.get("widths"), list) else network.widths)
    planar = planar_levels(recipe.spacing_mm, min(3, levels - 1))
    network = changed(type(network), asdict(network) | {"planar_levels": planar}, named, "network")

    patch = _patch(network, shape, _PATCH_VOXELS[preset])
    plan = changed(
        Plan, {"recipe": asdict(recipe), "network": asdict(network), "patch": patch}, changes
    )
    if "batch" not in changes:
        batch = min(max(_BATCH_VOXELS // math.prod(plan.patch), 2), _LARGEST_BATCH)
        plan = replace(plan, batch=batch)
    return plan if "token_grid" in named else with_network(plan, plan.network)


def fine_tuning_plan(model: Description, modality: str, data: Survey, changes: Changes) -> Plan:
    """The model's own network and recipe, with gentle steps and its norms as they are."""
    (stage,) = model.stages
    if model.channels != (modality,):
        raise PHNetError(f"The model is for {model.channels[0]}, and the data set is {modality}.")
    shape = data.extent_mm / stage.recipe.spacing_mm
    patch = stage.window or _patch(stage.network, shape, _PATCH_VOXELS["fast"])
    base = Plan(stage.recipe, stage.network, patch, bool(stage.window))
    plan = changed(Plan, asdict(replace(base, learning_rate=0.002, frozen_norms=1)), changes)
    if plan.network != stage.network:
        raise PHNetError("A plan cannot change the network of the model that it fine-tunes.")
    return plan


def with_network(plan: Plan, network: NetworkSettings) -> Plan:
    """The plan with another network. DPT gets a learned position for each token of a patch."""
    if isinstance(network, EPTNetSettings):
        d, h, w = (size // n for size, n in zip(plan.patch, network.deepest_stride, strict=True))
        network = replace(
            network, token_grid=(min(d, MAX_LENGTH), min(h, MAX_LENGTH), min(w, MAX_LENGTH))
        )
    return replace(plan, network=network)


def _agreed(option: str, asked: str | None, in_file: object) -> str | None:
    if asked and in_file and asked != in_file:
        raise PHNetError(f"--{option} says {asked}, and the plan says {in_file}.")
    return asked or (str(in_file) if in_file else None)


def _spacing(data: Survey, preset: str) -> list[float]:
    """The median spacing; for `fast`, coarsened from its finest axis until a scan fits a pass."""
    spacing = data.spacing_mm
    while preset == "fast" and np.prod(data.extent_mm / spacing) > _FAST_SCAN_VOXELS:
        spacing = np.maximum(spacing, spacing.min() * 1.02)
    return [round(float(value), 2) for value in spacing]


def _fitted(network: NetworkSettings, preset: str, recipe: Recipe, shape: Sizes) -> NetworkSettings:
    """A paper's network stays whole. A fast one is as deep as the scans and a patch can hold."""
    if preset == "paper":
        return network
    options: list[NetworkSettings] = list(_FAST_PHNETS)
    if isinstance(network, EPTNetSettings):
        options = [replace(network, widths=network.widths[:levels]) for levels in (5, 4, 3)]
    for option in options:
        most = min(3, len(option.widths) - 1)
        network = replace(option, planar_levels=planar_levels(recipe.spacing_mm, most))
        least = np.multiply(network.period, _LEAST_TOKENS if network.needs_tiles else 2)
        if least.prod() <= _PATCH_VOXELS[preset] and (least <= 1.1 * shape).all():
            break
    return network


def _patch(network: NetworkSettings, shape: Sizes, most_voxels: int) -> Int3:
    """The network's least patch, grown towards the scans' shape, shortest side first."""
    period = np.array(network.period)
    patch = (
        np.maximum(period, 2 * np.array(network.deepest_stride))
        if network.needs_tiles
        else 2 * period
    )
    while True:
        # A tiled network is quickest with one window over a small scan, so it may pass the edge.
        room = patch < shape if network.needs_tiles else patch + period <= shape
        axes = [a for a in np.argsort(patch) if room[a]]
        grown = (patch + period * (np.arange(3) == axis) for axis in axes)
        larger = next((size for size in grown if size.prod() <= most_voxels), None)
        if larger is None:
            return int(patch[0]), int(patch[1]), int(patch[2])
        patch = larger
