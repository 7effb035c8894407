"""An evaluation's results: each case, and each organ's means with their confidence intervals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, fields
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray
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
    def mean(sums: NDArray[np.float64], counts: NDArray[np.float64]) -> float:
        return _mean((sums[counts > 0] / counts[counts > 0]).tolist())

    rows, columns = ({name: n for n, name in enumerate(of)} for of in (cases, by_organ(scores)))
    each = np.zeros((len(rows), 2, len(columns)))  # a case's sums and counts, by organ
    for score in scores:
        if not math.isnan(value := getattr(score.agreement, metric)):
            each[rows[score.case], :, columns[score.organ]] += value, 1
    total = each.sum(axis=0)
    without_each = Estimate.of(mean(*total - own) for own in each)
    return Estimate(mean(*total), without_each.margin * (len(cases) - 1))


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
