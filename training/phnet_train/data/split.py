"""Which cases validate. A patient's scans are never on both sides."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from phnet.errors import PHNetError
from phnet.io import file_ending
from phnet.tables import read_columns
from phnet_train.data.case import Case, Listing, stem

FOLDS = 5
GROUPS_FILE, SPLITS_FILE = "groups.csv", "splits_final.json"

Split = tuple[list[Case], list[Case]]


def grouped(training: Listing, held_out: Listing, folder: Path) -> None:
    """Give each case a group: that of `groups.csv`, its BIDS subject, its folder's, or its own."""
    path = _find(folder, GROUPS_FILE)
    given = _read_groups(path) if path else {}
    names = {_key(case.name) for case in training.cases + held_out.cases}
    unlisted = [case.name for case in training.cases if _key(case.name) not in given]
    if unlisted and (unknown := given.keys() - names):  # a deleted case's row alone does no harm
        training.faults.append(
            f"{path} names no case as {min(unknown)!r}, and lacks {unlisted[0]}."
        )

    def patient(case: Case) -> str | None:
        if named := given.get(_key(case.name)):
            return f"group {named}"
        subject = re.search(r"(?<![^/])sub-[A-Za-z0-9]+(?![^_/])", case.name)
        return subject[0] if subject else None

    tested = {patient(case) for case in held_out.cases} - {None}
    training.faults += [
        f"{case.name} is of a patient that is held out too."
        for case in training.cases
        if patient(case) in tested
    ]
    training.cases = [replace(c, group=patient(c) or c.group or c.name) for c in training.cases]


def split(cases: list[Case], fold: int | None, folder: Path, learnt: Collection[str] = ()) -> Split:
    """Training and validation cases: the user's own, or every fifth group from the k-th.

    If a first model has `learnt` from some of those groups, only the others are counted.
    """
    if fold is None:
        return cases, []
    if path := _find(folder, SPLITS_FILE):
        return _own_split(cases, fold, path)
    groups = list(dict.fromkeys(case.group for case in cases))
    validating = set(groups[fold::FOLDS])
    if len(groups) < 2 or not validating:
        raise PHNetError(f"{len(groups)} patients are too few for fold {fold}. Use --fold all.")
    if validating.intersection(learnt):
        validating = set([group for group in groups if group not in learnt][fold::FOLDS])
    return (
        [case for case in cases if case.group not in validating],
        [case for case in cases if case.group in validating],
    )


def _find(folder: Path, name: str) -> Path | None:
    """At the top, or in a folder such as `train`."""
    for pattern in (f"*{Path(name).suffix}", f"[!.]*/*{Path(name).suffix}"):
        if found := sorted(path for path in folder.glob(pattern) if path.name.lower() == name):
            return min(found, key=lambda path: "train" not in path.parent.name.lower())
    return None


def _key(name: str) -> str:
    """A spreadsheet drops the zeros of 007."""
    return name.lstrip("0") if name.isdigit() else name.lower()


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
    groups: dict[str, str] = {}
    for name, group in read_columns(path, "case", "group"):
        file = Path(name.replace("\\", "/"))
        key = _key((file.with_name(stem(file)) if file_ending(file) else file).as_posix())
        if groups.setdefault(key, group.lower()) != group.lower():
            raise PHNetError(f"{path} puts {name} in two groups.")
    return groups
