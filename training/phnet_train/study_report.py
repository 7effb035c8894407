"""A study's table and plot."""

from __future__ import annotations

import math
from dataclasses import astuple, fields
from pathlib import Path
from statistics import fmean, stdev

from matplotlib.figure import Figure

from phnet.files import writing
from phnet.tables import write_csv
from phnet_train.ablation import Outcome
from phnet_train.tables import aligned, plus_minus, write_text

_COSTS = {
    "Parameters (M)": ("parameters", 1e6),
    "GFLOPs a patch": ("flops", 1e9),
    "Seconds a scan": ("seconds", 1),
}


def write_study(outcomes: dict[str, list[Outcome]], study: str, folder: Path) -> str:
    """Write `runs.csv`, `summary.txt` and `plot.png`, and return the summary."""
    each = ([name, *astuple(run)] for name, runs in outcomes.items() for run in runs)
    write_csv(folder / "runs.csv", [["variant", *(f.name for f in fields(Outcome))], *each])
    rows = [["variant", "Dice", "HD95 (mm)", *_COSTS]]
    for name, runs in outcomes.items():
        spreads = _spread([r.dice for r in runs]), _spread([r.hd95_mm for r in runs])
        rows.append([name, *spreads, *(f"{_cost(runs, title):.2f}" for title in _COSTS)])
    seeds = len(next(iter(outcomes.values())))
    summary = aligned(rows) + f"\nValidation means, +- their standard deviation over {seeds} seeds."
    write_text(folder / "summary.txt", summary)
    with writing(folder / "plot.png") as draft:
        _plot(outcomes, study).savefig(draft, dpi=110)
    return summary


def _spread(values: list[float]) -> str:
    return plus_minus(fmean(values), stdev(values) if len(values) > 1 else math.nan)


def _cost(runs: list[Outcome], title: str) -> float:
    field, unit = _COSTS[title]
    return fmean(getattr(run, field) for run in runs) / unit


def _plot(outcomes: dict[str, list[Outcome]], study: str) -> Figure:
    figure = Figure(figsize=(11, 1.3 + 0.4 * len(outcomes)), layout="constrained")
    figure.suptitle(study)
    dice, *costs = figure.subplots(1, 4, sharey=True, width_ratios=(2, 1, 1, 1))
    for row, runs in enumerate(outcomes.values()):
        values = [run.dice for run in runs]
        dice.plot(values, [row] * len(values), "o-", color="tab:blue", alpha=0.6)
        dice.plot(fmean(values), row, "k|", markersize=16)
    dice.set_yticks(range(len(outcomes)), list(outcomes))
    dice.set(xlabel="Dice of each seed, and their mean", ylim=(len(outcomes) - 0.5, -0.5))
    for axes, title in zip(costs, _COSTS, strict=True):
        values = [_cost(runs, title) for runs in outcomes.values()]
        axes.bar_label(axes.barh(range(len(values)), values, 0.6, color="silver"), fmt=" %.2f")
        axes.set(xlabel=title, xlim=(0, 1.4 * max(values)))
    return figure
