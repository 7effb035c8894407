"""The papers' ablations. A study is a function from a plan to its named variants."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from phnet.networks.settings import PRESETS, PHNetSettings
from phnet_train.baselines import MonaiSettings
from phnet_train.plan import Plan
from phnet_train.planning import with_network

Variants = dict[str, Plan]


@dataclass(frozen=True)
class Study:
    architecture: str
    variants: Callable[[Plan], Variants]
    paper_variants: Callable[[Plan], Variants] | None = None  # where that preset has its own

    def variants_of(self, plan: Plan, preset: str) -> Variants:
        own = self.paper_variants if preset == "paper" else None
        return (own or self.variants)(plan)


def _with(plan: Plan, **settings: Any) -> Plan:
    """Every variant is tiled, so that all are judged on windows of the same size."""
    return with_network(replace(plan, tiled=True), replace(plan.network, **settings))


def _phnet_parts(plan: Plan) -> Variants:
    return {
        "convolution only": _with(plan, deep="conv"),
        "without AA": _with(plan, auxiliary_attention=False),
        "PHNet": _with(plan),
    }


def _phnet_blocks(plan: Plan) -> Variants:
    kinds = {"Conv": "conv", "Attention": "attention", "MLP": "mlpp"}
    return {
        f"{a} then {b}": _with(plan, shallow=kinds[a], deep=kinds[b])
        for a, b in itertools.product(kinds, kinds)
    }


def _phnet_mlp(plan: Plan) -> Variants:
    kinds = {"MLP-Mixer": "mixer", "ShiftMLP": "shift", "WaveMLP": "wave", "MLPP": "mlpp"}
    return {name: _with(plan, deep=kind) for name, kind in kinds.items()}


def _with_lengths(plan: Plan, levels: int, divisor: int) -> Plan:
    """L = W / divisor in the deepest levels. Their widths are rounded up to multiples of L."""
    widths, lengths = list(plan.network.widths), []
    for level in range(len(widths) - levels, len(widths)):
        length = max(round(plan.patch[2] / plan.network.stride(level)[2] / divisor), 1)
        widths[level] += -widths[level] % length
        lengths.append(length)
    return _with(plan, widths=tuple(widths), segment_lengths=tuple(lengths))


def _phnet_length(plan: Plan) -> Variants:
    levels = len(cast(PHNetSettings, plan.network).segment_lengths)
    return {f"L = W over {n}": _with_lengths(plan, levels, n) for n in (1, 2, 3, 4)}


def _phnet_levels(plan: Plan) -> Variants:
    counts = range(1, len(plan.network.widths))
    return {f"K = {levels}": _with_lengths(plan, levels, 2) for levels in counts}


def _eptnet_parts(plan: Plan) -> Variants:
    return {
        "backbone": _with(plan, dpt_layers=0, edge_guidance=False),
        "with DPT": _with(plan, edge_guidance=False),
        "with EWG": _with(plan, dpt_layers=0),
        "EPT-Net": _with(plan),
    }


def _eptnet_xi(plan: Plan) -> Variants:
    return {f"xi = {xi}": _with(plan, xi=xi) for xi in (0.1, 0.3, 0.5, 0.7, 0.9)}


def _eptnet_grid(plan: Plan) -> Variants:
    """Each level less doubles DPT's grid. Its width stays."""
    *upper, bottom = plan.network.widths
    least = max(len(upper) - 2, plan.network.planar_levels, 1)
    plans = (_with(plan, widths=(*upper[:n], bottom)) for n in range(len(upper), least - 1, -1))
    return {"grid " + "x".join(map(str, cast(Any, p.network).token_grid)): p for p in plans}


def _eptnet_layers(plan: Plan) -> Variants:
    return {f"layers = {n}": _with(plan, dpt_layers=n) for n in (2, 4, 6, 8, 12)}


def _eptnet_vspe(plan: Plan) -> Variants:
    places = "none", "before_attention", "before_feed_forward", "after_feed_forward"
    variants = {place.replace("_", " "): _with(plan, vspe=place) for place in places}
    return variants | {f"kernel {size}": _with(plan, vspe_kernel=size) for size in (5, 7)}


def _networks(plan: Plan, preset: str = "fast") -> Variants:
    """All share PHNet's patch. The others are narrow for `fast`, and as published for `paper`."""
    ours = plan.network
    if ours.widths[0] >= PRESETS["phnet", "paper"].widths[0]:  # a run's own plan names no preset
        preset = "paper"
    eptnet = PRESETS["eptnet", preset]
    depth = len((eptnet if preset == "paper" else ours).widths)
    levels = {"widths": eptnet.widths[:depth], "planar_levels": ours.planar_levels}
    unet = replace(MonaiSettings(size=plan.patch), **cast(Any, levels))
    unetr, swin = (16, 48) if preset == "paper" else (8, 12)
    networks = {
        "PHNet": ours,
        "EPT-Net": replace(eptnet, **cast(Any, levels)),
        "U-Net": unet,
        "DynUNet": replace(unet, name="dynunet"),
        "UNETR": replace(unet, name="unetr", widths=(unetr, *unet.widths[1:])),
        "SwinUNETR": replace(unet, name="swinunetr", widths=(swin, *unet.widths[1:])),
    }
    return {name: with_network(plan, network) for name, network in networks.items()}


STUDIES = {
    "phnet-parts": Study("phnet", _phnet_parts),
    "phnet-blocks": Study("phnet", _phnet_blocks),
    "phnet-mlp": Study("phnet", _phnet_mlp),
    "phnet-length": Study("phnet", _phnet_length),
    "phnet-levels": Study("phnet", _phnet_levels),
    "eptnet-parts": Study("eptnet", _eptnet_parts),
    "eptnet-xi": Study("eptnet", _eptnet_xi),
    "eptnet-grid": Study("eptnet", _eptnet_grid),
    "eptnet-layers": Study("eptnet", _eptnet_layers),
    "eptnet-vspe": Study("eptnet", _eptnet_vspe),
    "networks": Study("phnet", _networks, partial(_networks, preset="paper")),
}
