"""Proposing a plan that fits the data and the machine."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, replace

import numpy as np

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
from phnet.volume import Float3, Int3
from phnet_train.data.survey import Sizes, Survey
from phnet_train.machine import Machine
from phnet_train.plan import Changes, Plan, changed

_FAST_SCAN_VOXELS = 6e6  # a whole field of view; the body's box in it takes one pass on a laptop
_VOXELS_ACROSS = 3  # the smallest pieces, at least
_CPU_PATCH_VOXELS = (70_000, 450_000)  # the least and the most
_GPU_PATCH_VOXELS, _PAPER_PATCH_VOXELS = 1_000_000, 2_000_000
_CPU_BATCH_VOXELS, _GPU_BATCH_VOXELS, _LARGEST_BATCH = 200_000, 4_000_000, 8
_ENOUGH_STEPS = 1500
_SOFT_HU = 500
_LEAST_TOKENS = 4  # along each axis of a fast EPT-Net's DPT

# The fast PHNets, from that for the largest scans to that for the smallest.
_FAST_PHNETS = (
    PHNetSettings(),
    PHNetSettings(segment_lengths=(4, 2)),
    PHNetSettings(widths=(16, 32, 64, 128), blocks=(1, 1, 2, 2), segment_lengths=(4, 2)),
)


@dataclass(frozen=True)
class Means:
    """What a run has to work with. Without `minutes`, its length is counted in steps."""

    machine: Machine = Machine()
    minutes: float | None = None
    classes: int = 2


def make_plan(
    data: Survey,
    changes: Changes,
    architecture: str | None = None,
    preset: str | None = None,
    means: Means = Means(),
) -> Plan:
    """A preset fitted to the data and the means. What `changes` sets is kept."""
    changes = dict(changes)
    architecture = _agreed("network", architecture, changes.get("network", {}).get("architecture"))
    preset = _agreed("preset", preset, changes.pop("preset", None)) or "fast"
    if (key := (architecture or "phnet", preset)) not in PRESETS:
        known = ", ".join(" ".join(pair) for pair in PRESETS)
        raise PHNetError(f"There is no {key[0]} {preset}. The networks and presets are: {known}.")

    proposed = Recipe(_spacing(data, preset), data.window_hu, more_windows_hu=data.more_windows_hu)
    recipe = changed(Recipe, asdict(proposed), changes.get("recipe", {}), "plan.recipe")
    shape, most_voxels = data.extent_mm / recipe.spacing_mm, _most_voxels(preset, means)
    network = _fitted(PRESETS[key], preset, recipe, shape, most_voxels)
    named = changes.get("network", {})
    levels = len(named["widths"] if isinstance(named.get("widths"), list) else network.widths)
    planar = {"planar_levels": _planar_levels(recipe, levels)}
    network = changed(type(network), asdict(network) | planar, named, "network")

    plan = Plan(recipe, network, _patch(network, shape, most_voxels))
    plan = _sized(_augmented(plan, data) if preset == "fast" else plan, changes, data, means)
    return plan if "token_grid" in named else with_network(plan, plan.network)


def fine_tuning_plan(
    model: Description,
    channels: tuple[str, ...],
    data: Survey,
    changes: Changes,
    means: Means,
    new_organs: bool,
) -> Plan:
    """The model's own network and recipe, with gentle steps and its norms as they are."""
    if "preset" in changes:
        raise PHNetError("--from keeps its model's network, so its plan names no preset.")
    (stage,) = model.stages
    ours, theirs = (
        [{"MRI": "MR"}.get(k, k) for k in kinds] for kinds in (model.channels, channels)
    )
    if model.kind != "segmenter" or ours != theirs:
        raise PHNetError(f"The model is for {'+'.join(ours)}, the data set {'+'.join(theirs)}.")
    shape = data.extent_mm / stage.recipe.spacing_mm
    patch = stage.window or _patch(stage.network, shape, _most_voxels("fast", means))
    base = Plan(stage.recipe, stage.network, patch, bool(stage.window))
    base = replace(
        _augmented(base, data), learning_rate=0.006 if new_organs else 0.002, frozen_norms=1
    )
    plan = _sized(base, changes, data, means)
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


def _spacing(data: Survey, preset: str) -> Float3:
    """The median spacing. For `fast` it is coarsened from its finest axis until a scan fits one
    pass, but no further than the smallest organs and lesions allow.
    """
    spacing = data.spacing_mm
    while preset == "fast" and np.prod(data.extent_mm / spacing) > _FAST_SCAN_VOXELS:
        if spacing.min() * 1.02 * _VOXELS_ACROSS > data.smallest_mm:
            break
        spacing = np.maximum(spacing, spacing.min() * 1.02)
    d, h, w = (round(float(np.clip(value, 0.01, 50)), 2) for value in spacing)
    return d, h, w


def _most_voxels(preset: str, means: Means) -> float:
    """Of a patch. A short run on a CPU learns more from many small steps than from a few large."""
    if preset == "paper":
        return _PAPER_PATCH_VOXELS
    if means.machine.gpu:
        return _GPU_PATCH_VOXELS
    affordable = means.machine.voxels_in(means.minutes or math.inf) / _ENOUGH_STEPS / 2
    return float(np.clip(affordable, *_CPU_PATCH_VOXELS))


def _augmented(plan: Plan, data: Survey) -> Plan:
    """Another contrast phase would wipe out a lesion, and makes no sense of bone or air."""
    window = data.window_hu
    soft_organs = window is not None and window[1] <= _SOFT_HU and not data.has_lesions
    plan = replace(plan, warp=0.6, blur=0.05, contrast=0.15, thick_slices=0.1, cut_off=0.1)
    return replace(
        plan, enhancement=0.3 * soft_organs, bias_field=0.2, mirror=0.5 * (not data.has_sides)
    )


def _sized(proposed: Plan, changes: Changes, data: Survey, means: Means) -> Plan:
    """The user's changes, and a patch and a batch that fit the memory unless those set them."""
    plan, machine = changed(Plan, asdict(proposed), changes), means.machine
    if len(plan.recipe.more_windows_hu) != len(data.more_windows_hu):
        raise PHNetError(f"The plan's more_windows_hu needs {len(data.more_windows_hu)} values.")
    channels, shape = 1 + len(data.more_windows_hu), data.extent_mm / plan.recipe.spacing_mm
    while (
        fitting := machine.patches_that_fit(plan.network, plan.patch, channels, means.classes)
    ) < 2:
        smaller = _patch(plan.network, shape, 0.7 * math.prod(plan.patch))
        if "patch" in changes or math.prod(smaller) >= math.prod(plan.patch):
            break
        plan = replace(plan, patch=smaller)
    wanted = (_GPU_BATCH_VOXELS if machine.gpu else _CPU_BATCH_VOXELS) // math.prod(plan.patch)
    batch = max(min(max(wanted, 2), _LARGEST_BATCH, fitting), 1)
    # Compiling takes minutes, for each shape of patch anew; only a tiled network's have one shape.
    pays = machine.can_compile and bool(plan.stage.window) and (means.minutes or math.inf) >= 30
    return changed(Plan, asdict(replace(plan, batch=batch, compile=pays)), changes)


def _planar_levels(recipe: Recipe, levels: int) -> int:
    return planar_levels(recipe.spacing_mm, min(3, levels - 1))


def _fitted(
    network: NetworkSettings, preset: str, recipe: Recipe, shape: Sizes, most_voxels: float
) -> NetworkSettings:
    """A paper's network stays whole. A fast one is as deep as the scans and a patch can hold."""
    if preset == "paper":
        return network
    options: list[NetworkSettings] = list(_FAST_PHNETS)
    if not isinstance(network, PHNetSettings):
        options = [replace(network, widths=network.widths[:levels]) for levels in (5, 4, 3)]
    for option in options:
        network = replace(option, planar_levels=_planar_levels(recipe, len(option.widths)))
        least = np.multiply(network.period, _LEAST_TOKENS if network.needs_tiles else 2)
        if least.prod() <= most_voxels and (least <= 1.1 * shape).all():
            break
    return network


def _patch(network: NetworkSettings, shape: Sizes, most_voxels: float) -> Int3:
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
