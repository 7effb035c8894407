"""Tables as CSV, to and from spreadsheets."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Sequence
from pathlib import Path

from phnet.errors import PHNetError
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


def read_columns(path: Path, *names: str) -> list[tuple[str, ...]]:
    """These columns of a table as a spreadsheet saves it. Its header may follow a title."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
        for delimiter in ",;\t":
            table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            rows = ([cell.strip() for cell in row] for row in table)
            for header in ([cell.lower() for cell in row] for row in rows):
                if set(names) <= set(header):
                    cells = (dict(zip(header, row, strict=False)) for row in rows if any(row))
                    return [tuple(row.get(name, "") for name in names) for row in cells]
    except UnicodeDecodeError as error:
        raise PHNetError(f'{path} is not UTF-8. Save it as "CSV UTF-8".') from error
    except (OSError, csv.Error) as error:
        raise PHNetError(f"Cannot read {path}: {error}.") from error
    raise PHNetError(f"{path} needs the columns {' and '.join(names)}.")
