"""A case's scans, and what kind each is where nobody has said."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from phnet.errors import PHNetError
from phnet.io import nifti, read_volume
from phnet.volume import Volume
from phnet_train.data.case import Case, stem

_KINDS = ("CT", "MR", "PET", "T1", "T1C", "T1CE", "T2", "FLAIR", "ADC", "DWI")
_FAT_HU = -60


def read_channels(case: Case, count: int) -> list[Volume]:
    """The Decathlon keeps a case's channels in one file, along a fourth axis."""
    if len(case.scan_paths) == count:
        return [read_volume(path) for path in case.scan_paths]
    if len(case.scan_paths) > 1 or ".nii" not in case.scan_paths[0].name.lower():
        files = ", ".join(path.name for path in case.scan_paths)
        raise PHNetError(f"The data set has {count} channels, and this case has {files}.")
    volumes = nifti.read_channels(case.scan_paths[0])
    if len(volumes) != count:
        raise PHNetError(f"{case.scan_paths[0]} has {len(volumes)} of {count} channels.")
    return list(volumes)


def looks_like_ct(scan: Volume) -> bool:
    """No MR or PET reaches as far below zero as fat does.

    This says what is surely a CT, and `require_hounsfield_units` refuses only what is surely none.
    A scan between their two limits may be either, so it is taken for what the user says it is.
    """
    values = scan.voxels[::3, ::3, ::3].astype(np.float32)
    values = values[np.isfinite(values)]
    return bool(values.size and np.percentile(values, 1) < _FAT_HU)


def guess_channels(cases: Sequence[Case]) -> tuple[tuple[str, ...], list[str]]:
    """From the files' names or else their values, with a fault for each case that differs."""
    if not cases:
        return ("CT",), []
    roles = {case: _roles(case) for case in cases}
    ((usual, _),) = Counter(roles.values()).most_common(1)
    faults = [
        f"{case.name} has the scans {', '.join(path.name for path in case.scan_paths)}, where most "
        f"cases have {', '.join(usual) or 'one'}."
        for case in cases
        if roles[case] != usual and len(roles[case]) == len(usual)
    ]
    alike = [case for case in cases if roles[case] == usual][:3]
    return tuple(_kind([c.scan_paths[n] for c in alike]) for n in range(len(usual) or 1)), faults


def in_order(case: Case) -> Case:
    """A case's scans by their roles, whatever their series' numbers; a plain CT or MR first."""
    by_role = dict(zip(case.scan_paths, _roles(case), strict=False))

    def place(path: Path) -> tuple[bool, str]:
        role = by_role.get(path, "")
        return role not in ("CT", "MR", "SCAN", "IMAGE"), re.sub(
            r"\d+$", lambda n: n[0].zfill(4), role
        )

    return replace(case, scan_paths=tuple(sorted(case.scan_paths, key=place)))


def _roles(case: Case) -> tuple[str, ...]:
    """The words that tell a case's several scans apart. Numbers count only if no others do."""
    if len(case.scan_paths) == 1:
        return ()
    names = [_words(path) for path in case.scan_paths]
    own = [[word for word in name if not all(word in other for other in names)] for name in names]
    roles = tuple(" ".join(word for word in name if not word.isdigit()) for name in own)
    return roles if len(set(roles)) == len(roles) else tuple(map(" ".join, own))


def _words(path: Path) -> list[str]:
    return re.split(r"[\s_.-]+", stem(path).upper().replace("MRI", "MR"))


def _kind(paths: list[Path]) -> str:
    """Only a known kind is taken from a name, so that no patient's name can reach a model."""
    known = set(_KINDS).intersection(*map(_words, paths))
    if len(known) == 1:
        return known.pop()
    votes = []
    for path in paths:
        with suppress(PHNetError):  # the check of the whole set will name it
            votes.append(looks_like_ct(read_volume(path)))
    return "CT" if 2 * sum(votes) >= len(votes) else "MR"


def looks_like_labels(scan: Volume) -> bool:
    """Small whole numbers on a background of 0, which seldom change from a voxel to the next."""
    here, beside = scan.voxels[::2, ::2, :-1], scan.voxels[::2, ::2, 1:]
    values = here[here != 0]
    whole = here.min(initial=1) == 0 and np.isin(values, range(256)).all()
    return bool(whole and values.size and np.mean(values == beside[here != 0]) > 0.7)
