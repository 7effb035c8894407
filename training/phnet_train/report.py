"""An evaluation's results, as a table and as CSV."""

from __future__ import annotations

import csv
from pathlib import Path
from statistics import fmean

from phnet.files import writing
from phnet_train.evaluation import Score, mean_by_organ

CASES_FILE, SUMMARY_FILE = "cases.csv", "summary.txt"


def summary(scores: list[Score]) -> str:
    """Each organ's mean over the cases, and the mean of those means."""
    rows = [(a.organ, a.dice, a.hd95_mm) for a in mean_by_organ(scores)]
    rows.append(("mean", fmean(row[1] for row in rows), fmean(row[2] for row in rows)))
    width = max(len("organ"), *(len(row[0]) for row in rows))
    lines = [f"{organ:{width}}  {dice:6.2f}  {hd95:9.2f}" for organ, dice, hd95 in rows]
    return "\n".join([f"{'organ':{width}}    Dice  HD95 (mm)", *lines])


def write_report(scores: list[Score], folder: Path) -> None:
    with (
        writing(folder / CASES_FILE) as draft,
        draft.open("w", newline="", encoding="utf-8") as file,
    ):
        table = csv.writer(file)
        table.writerow(["case", "organ", "dice", "hd95_mm"])
        for score in scores:
            figures = f"{score.agreement.dice:.3f}", f"{score.agreement.hd95_mm:.3f}"
            table.writerow([_as_text(score.case), _as_text(score.organ), *figures])
    with writing(folder / SUMMARY_FILE) as draft:
        draft.write_text(summary(scores) + "\n", encoding="utf-8")


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
