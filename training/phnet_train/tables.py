"""Tables, as aligned text."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path

from phnet.files import writing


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
