"""Time and peak memory of every feature, through each interface, on scans of three sizes.

A cell is seconds, gigabytes, and how many times as long that is as what the row is set beside.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from costs import HERE, Row, rows_of, run_python
from features_command import time_commands

SIZES = {"small": "small", "usual": "300", "large": "3000"}
NETWORKS_MM = 9, 6  # coarse, so that the papers' networks can do the large scan on a CPU


def measure(source: Path, size: str, folder: Path) -> dict[tuple[str, str], Row]:
    folder.mkdir()
    run_python(HERE / "sized_scan.py", source, folder / "scan.nii.gz", SIZES[size])
    in_python = rows_of("features_python.py", folder)
    in_the_panel = [
        _beside(row, in_python) for row in rows_of("features_panel.py", folder).values()
    ]
    interfaces = {
        "Python": list(in_python.values()),
        "Command": list(time_commands(folder, in_python)),
        "Panel": in_the_panel,
    }
    shutil.rmtree(folder)
    return {(name, row.feature): row for name, rows in interfaces.items() for row in rows}


def _beside(row: Row, in_python: dict[str, Row]) -> Row:
    """A row of the panel's that brings no time to be set beside names a sum of Python's rows."""
    if row.beside_seconds or not row.beside:
        return row
    seconds = sum(in_python[name].seconds for name in row.beside.split(" + "))
    return replace(row, beside=f"Python: {row.beside}", beside_seconds=seconds)


def _cell(row: Row) -> str:
    ratio = f" ({row.seconds / row.beside_seconds:.1f})" if row.beside_seconds else ""
    memory = f", {row.peak_gb:.1f} GB" if row.peak_gb else ""
    return f"{row.seconds:.{2 if row.seconds >= 0.1 else 3}f} s{memory}{ratio}"


def table(columns: dict[str, dict[tuple[str, str], Row]]) -> str:
    lines = [f"| | Feature | {' | '.join(columns)} | Beside |", "| --- " * (3 + len(columns)) + "|"]
    for key, row in next(iter(columns.values())).items():
        cells = (_cell(column[key]) for column in columns.values())
        lines.append(f"| {' | '.join((*key, *cells, row.beside))} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a real CT of an abdomen, to stretch to each size")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    arguments, columns = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as name:
        run_python(HERE / "random_models.py", name, *NETWORKS_MM)
        for size in arguments.sizes:
            print(f"Timing the {size} scan...", file=sys.stderr)
            columns[size] = measure(arguments.scan, size, Path(name, size))
            if size != arguments.sizes[-1]:  # so that Ctrl+C need not lose all
                print(table(columns), file=sys.stderr)
    print(table(columns))


if __name__ == "__main__":
    main()
