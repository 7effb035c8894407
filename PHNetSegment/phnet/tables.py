"""Tables as CSV that a spreadsheet opens safely."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from phnet.files import writing

Cell = str | float | None


def write_csv(path: Path, rows: Iterable[Sequence[Cell]]) -> None:
    """None and NaN are empty cells. The byte-order mark tells Excel that this is UTF-8."""
    with (
        writing(path) as draft,
        draft.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,
    ):
        csv.writer(file).writerows([_cell(value) for value in row] for row in rows)


def _cell(value: Cell) -> Cell:
    """An apostrophe keeps a name from being run as a formula, or turned into a number or a date."""
    if isinstance(value, str):
        first = value.lstrip()[:1]
        return f"'{value}" if first and first in "=+-@0123456789" else value
    return None if value is None or math.isnan(value) else round(value, 3)
