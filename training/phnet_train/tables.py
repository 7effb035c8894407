"""Tables, as CSV and as aligned text."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from phnet.files import writing


def write_csv(path: Path, rows: Iterable[Sequence[str | float]]) -> None:
    """NaN is an empty cell, and no text is left for a spreadsheet to take for a formula."""
    with writing(path) as draft, draft.open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows([_cell(value) for value in row] for row in rows)


def write_text(path: Path, text: str) -> None:
    with writing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8")


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(line) for line in lines)


def plus_minus(mean: float, spread: float) -> str:
    if math.isnan(mean):
        return "-"
    return f"{mean:.1f}" if math.isnan(spread) else f"{mean:.1f} +- {spread:.1f}"


def _cell(value: str | float) -> str | float:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if math.isnan(value) else round(value, 3)
