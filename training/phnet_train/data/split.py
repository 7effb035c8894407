"""Which cases validate. A patient's scans are never on both sides."""

from __future__ import annotations

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

from phnet.errors import PHNetError
from phnet.io import file_ending
from phnet_train.data.case import Case, stem

FOLDS = 5
GROUPS_FILE, SPLITS_FILE = "groups.csv", "splits_final.json"

Split = tuple[list[Case], list[Case]]


def grouped(cases: list[Case], folder: Path) -> list[Case]:
    """Each case's group: that of `groups.csv`, its BIDS subject, its folder's, or its own."""
    given = _read_groups(folder / GROUPS_FILE)
    if given and cases and not any(case.name.lower() in given for case in cases):
        raise PHNetError(
            f"{folder / GROUPS_FILE} names none of the cases, such as {cases[0].name}."
        )

    def group(case: Case) -> str:
        if named := given.get(case.name.lower()):
            return f"group {named}"
        subject = re.match(r"sub-[A-Za-z0-9]+(?=[_/]|$)", case.name)
        return subject[0] if subject else case.group or case.name

    return [replace(case, group=group(case)) for case in cases]


def split(cases: list[Case], fold: int | None, folder: Path) -> Split:
    """Training and validation cases: the user's own, or every fifth group from the k-th."""
    if fold is None:
        return cases, []
    if (folder / SPLITS_FILE).exists():
        return _own_split(cases, fold, folder / SPLITS_FILE)
    groups = list(dict.fromkeys(case.group for case in cases))
    validating = set(groups[fold::FOLDS])
    if len(groups) < 2 or not validating:
        raise PHNetError(f"{len(groups)} patients are too few for fold {fold}. Use --fold all.")
    return (
        [case for case in cases if case.group not in validating],
        [case for case in cases if case.group in validating],
    )


def _own_split(cases: list[Case], fold: int, path: Path) -> Split:
    by_name = {case.name: case for case in cases}
    try:
        folds = json.loads(path.read_bytes())
        if fold >= len(folds):
            raise PHNetError(f"{path} has {len(folds)} folds, so no fold {fold}.")
        sides = [sorted({str(name) for name in folds[fold][side]}) for side in ("train", "val")]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise PHNetError(
            f'{path} must list folds, each with "train" and "val": {error}.'
        ) from error
    if unknown := [name for side in sides for name in side if name not in by_name]:
        raise PHNetError(f"{path} names cases that there are not: {', '.join(unknown)}.")
    training, validation = ([by_name[name] for name in side] for side in sides)
    trained = {case.group for case in training}
    if both := [case.name for case in validation if case.group in trained]:
        raise PHNetError(f"{path} trains on the patients of {', '.join(both)}, which validate.")
    if not training:
        raise PHNetError(f"{path} leaves fold {fold} no case to train on.")
    return training, validation


def _read_groups(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        lines = [line for line in path.read_text("utf-8-sig").splitlines() if line.strip(",;\t ")]
    except OSError as error:
        raise PHNetError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise PHNetError(f'{path} is not UTF-8. Save it as "CSV UTF-8".') from error
    for delimiter in ",;\t":
        table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        header, *rows = [[cell.strip().lower() for cell in row] for row in table] or [[]]
        if {"case", "group"} <= set(header):
            break
    else:
        raise PHNetError(f"{path} needs the columns case and group.")
    groups: dict[str, str] = {}
    for cells in (dict(zip(header, row, strict=False)) for row in rows):
        name, group = cells.get("case", "").replace("\\", "/"), cells.get("group", "")
        if file_ending(Path(name)):
            name = Path(name).with_name(stem(Path(name))).as_posix()
        if groups.setdefault(name, group) != group:
            raise PHNetError(f"{path} puts {name} in two groups.")
    return groups
