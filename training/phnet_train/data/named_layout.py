"""Layouts whose masks carry their organs' names: one file an organ, or Slicer's `.seg.nrrd`."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from phnet.io import file_ending
from phnet.tables import read_columns
from phnet_train.data.case import MASK_WORD, Case, Listing, holds_segments, stem
from phnet_train.data.channels import in_order

ORGANS_FOLDER = "segmentations"
_HELD_OUT = re.compile(
    r"(?i)(?<![a-z])(val|valid|validation|test|testing|h[eo]ld[ _-]?out)(set|data)?(?![a-z])"
    r"|^(images|labels)(ts|va|val)$"
)
_SCAN_NAMES = ("ct", "mr", "mri", "image", "imaging", "scan")
_MASK_ENDING = re.compile(rf"(?i)[ ._-]*({MASK_WORD})$")
_MASK_LIKE = re.compile(rf"(?i)(?<![a-z])({MASK_WORD})(?![a-z])")
_CHANNEL_NUMBER = re.compile(r"_\d{4}$")
_MOST_SCANS = 12  # of a patient; a folder of more is a hospital's or a batch's


def list_named(top: Path) -> tuple[Listing, Listing]:
    """The training cases under a folder, and those that are held out."""
    parts: tuple[dict[Path, list[Path]], ...] = ({}, {})
    listed = _held_out_by_table(top / "meta.csv")
    for folder, subfolders, names in os.walk(top, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__")))
        paths = (Path(folder, name) for name in sorted(names) if not name.startswith("."))
        held_out = any(
            _HELD_OUT.search(n) or n in listed for n in Path(folder).relative_to(top).parts
        )
        parts[held_out][Path(folder)] = [path for path in paths if file_ending(path)]
    return _listed(top, parts[0]), _listed(top, parts[1])


def _held_out_by_table(path: Path) -> set[str]:
    """TotalSegmentator's set gives each case's part in this table. Another of its name does not."""
    if not path.exists() or b"image_id" not in path.read_bytes():
        return set()
    return {
        case for case, part in read_columns(path, "image_id", "split") if _HELD_OUT.search(part)
    }


def _listed(top: Path, files: dict[Path, list[Path]]) -> Listing:
    listing, loose = Listing(), []
    for folder, paths in files.items():
        if case := _case_in(folder, paths, files.get(folder / ORGANS_FOLDER)):
            listing.cases.append(replace(case, name=folder.relative_to(top).as_posix()))
        else:
            loose += paths
    used = {path for case in listing.cases for path in case.paths}
    _pair_by_name(top, [path for path in loose if path not in used], listing)
    return Listing(_named_and_grouped(listing.cases), listing.faults)


def _case_in(folder: Path, paths: list[Path], in_organs_folder: list[Path] | None) -> Case | None:
    """The one case that a folder holds, if it holds just one."""
    paths = sorted(paths, key=lambda path: stem(path).lower() not in _SCAN_NAMES)
    segments = [path for path in paths + (in_organs_folder or []) if holds_segments(path)]
    images = [path for path in paths if not holds_segments(path)]
    if not images:
        return None
    if segments or in_organs_folder is not None:  # a label map of the same organs is no channel
        images = [path for path in images if not _MASK_LIKE.search(stem(path))] or images
    if len(segments) == 1:
        named_after = [path for path in images if _mask_key(segments[0]) in _scan_keys(path)]
        if named_after and len(named_after) < len(images):
            return None  # the others are scans that lack their segments, and no channels
        return Case("", tuple(images), tuple(segments))
    if segments:
        return None
    if in_organs_folder is not None:
        return Case("", tuple(images), tuple(in_organs_folder))
    if len(images) > 1 and stem(images[0]).lower() in _SCAN_NAMES:
        scans = [path for path in images if stem(path).lower() in _SCAN_NAMES]
        return Case("", tuple(scans), tuple(images[len(scans) :]))
    return None


def _pair_by_name(top: Path, paths: list[Path], listing: Listing) -> None:
    """Give each `.seg.nrrd` the scan of its name: the one beside it, or else the one elsewhere."""
    wanted = {_mask_key(path) for path in paths if holds_segments(path)}
    scans: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if not holds_segments(path):
            whole, without_channel = _scan_keys(path)
            scans[whole if whole in wanted else without_channel].append(path)
    used: Counter[Path] = Counter()
    for mask in filter(holds_segments, paths):
        alike = scans[_mask_key(mask)]
        own = [path for path in alike if path.parent == mask.parent] or alike
        used.update(own)
        if not own:
            listing.faults.append(f"{mask} has no scan of its name.")
        elif len({path.parent for path in own}) > 1 or len(set(map(stem, own))) < len(own):
            listing.faults.append(f"{mask} could belong to {' or '.join(map(str, own))}.")
        elif used[own[0]] > 1:
            listing.faults.append(f"{own[0]} has several segment files, such as {mask.name}.")
        else:
            name = own[0].relative_to(top).with_name(stem(own[0])[: len(_mask_key(mask))])
            listing.cases.append(Case(name.as_posix(), tuple(own), (mask,)))
    listing.faults += [
        f"{path} has no masks: no .seg.nrrd of its name, and no {ORGANS_FOLDER} folder beside it."
        for alike in scans.values()
        for path in alike
        if path not in used and not (used and _MASK_LIKE.search(stem(path)))
    ]


def _mask_key(path: Path) -> str:
    return _MASK_ENDING.sub("", stem(path)).lower()


def _scan_keys(path: Path) -> tuple[str, str]:
    return stem(path).lower(), _CHANNEL_NUMBER.sub("", stem(path)).lower()


def _named_and_grouped(cases: list[Case]) -> list[Case]:
    """Folders that all the cases share are left out of their names.

    A case's group is the topmost of its folders that could be one patient's.
    """
    names = [Path(case.name).parts or ("case",) for case in cases]
    shared = len(os.path.commonprefix([name[:-1] for name in names]))  # noqa: RUF071
    names = [name[shared:] for name in names]
    sizes = Counter(name[:depth] for name in names for depth in range(1, len(name) + 1))
    named = []
    for case, name in zip(cases, names, strict=True):
        folders = (name[:depth] for depth in range(1, len(name)))
        group = next((folder for folder in folders if sizes[folder] <= _MOST_SCANS), ())
        named.append(replace(in_order(case), name="/".join(name), group="/".join(group)))
    return sorted(named, key=lambda case: case.name)
