"""An evaluation's results: each case, and each organ's means with their confidence intervals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from statistics import fmean, stdev

from scipy.special import stdtrit

from phnet.errors import PHNetError
from phnet.tables import write_csv
from phnet_train.evaluation import Score, by_organ
from phnet_train.metrics import Agreement, Detection
from phnet_train.tables import aligned, plus_minus, write_text

FILES = CASES_FILE, ORGANS_FILE, SUMMARY_FILE = "cases.csv", "organs.csv", "summary.txt"
METRICS = [field.name for field in fields(Agreement)]
_COUNTS = [field.name for field in fields(Detection)]
_TITLES = "Dice", "IoU", "Surface Dice", "NVD", "HD (mm)", "HD95 (mm)"


@dataclass(frozen=True)
class Estimate:
    """A mean, and half the width of its 95% interval by Student's t. NaN where there is none."""

    mean: float
    margin: float

    @classmethod
    def of(cls, values: Iterable[float]) -> Estimate:
        known = [value for value in values if not math.isnan(value)]
        if len(known) < 2:
            return cls(_mean(known), math.nan)
        t = float(stdtrit(len(known) - 1, 0.975))
        return cls(fmean(known), t * stdev(known) / math.sqrt(len(known)))


@dataclass(frozen=True)
class Row:
    name: str
    cases: int
    estimates: dict[str, Estimate]


def summarise(scores: list[Score]) -> list[Row]:
    """A row for each organ, and last the mean of the organs' means.

    A case's organs are not independent, so that last interval comes from leaving out one
    case at a time (the jackknife).
    """
    if not scores:
        raise PHNetError("No case holds any organ, so there is nothing to score.")
    rows = [
        Row(organ, len(found), {m: _estimate(found, m) for m in METRICS})
        for organ, found in by_organ(scores).items()
    ]
    cases = sorted({score.case for score in scores})
    return [*rows, Row("mean", len(cases), {m: _overall(scores, cases, m) for m in METRICS})]


def _overall(scores: list[Score], cases: list[str], metric: str) -> Estimate:
    def mean(some: list[Score]) -> float:
        return _mean(_mean(getattr(a, metric) for a in found) for found in by_organ(some).values())

    without_each = [mean([score for score in scores if score.case != case]) for case in cases]
    return Estimate(mean(scores), Estimate.of(without_each).margin * (len(cases) - 1))


def _mean(values: Iterable[float]) -> float:
    known = [value for value in values if not math.isnan(value)]
    return fmean(known) if known else math.nan


def write_report(scores: list[Score], folder: Path, tolerance_mm: float) -> str:
    """Write the three files, and return the summary."""
    rows = summarise(scores)
    each = ([s.case, s.organ, *astuple(s.agreement), *astuple(s.detection)] for s in scores)
    write_csv(folder / CASES_FILE, [["case", "organ", *METRICS, *_COUNTS], *each])
    header = ["organ", "cases", *(m + end for m in METRICS for end in ("", "_margin"))]
    means: list[list[str | float]] = [
        [r.name, r.cases, *(v for m in METRICS for v in astuple(r.estimates[m]))] for r in rows
    ]
    write_csv(folder / ORGANS_FILE, [header, *means])
    lines = (
        [r.name, str(r.cases), *(plus_minus(*astuple(r.estimates[m])) for m in METRICS)]
        for r in rows
    )
    summary = aligned([["organ", "cases", *_TITLES], *lines])
    summary += f"\nMeans with 95% intervals. Surface Dice allows {tolerance_mm:g} mm."
    write_text(folder / SUMMARY_FILE, summary)
    return summary


def _estimate(found: list[Agreement], metric: str) -> Estimate:
    return Estimate.of(getattr(agreement, metric) for agreement in found)
