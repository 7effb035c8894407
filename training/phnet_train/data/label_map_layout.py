"""nnU-Net's raw layout and the Decathlon's: `images` and `labels`, each `Tr` and `Ts`."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from phnet.io import file_ending
from phnet_train.data.case import Case, Listing, stem


def list_label_maps(folder: Path, part: str, channels: int) -> Listing:
    """A scan is `CASE`, with any channels along a fourth axis, or `CASE_0000`, `CASE_0001`..."""
    images, labels = folder / f"images{part}", folder / f"labels{part}"
    masks, scans, listing = defaultdict(list), defaultdict(list), Listing()
    for path in _files(labels):
        masks[stem(path)].append(path)
    for path in _files(images):
        name = stem(path)
        scans[name if name in masks else re.sub(r"_\d{4}$", "", name)].append(path)
    for name, paths in scans.items():
        numbered = [f"{name}_{channel:04d}" for channel in range(channels)]
        if name not in masks:
            listing.faults.append(f"{name} has no mask in {labels}.")
        elif len(masks[name]) > 1:
            listing.faults.append(f"{name} has several masks: {_names(masks[name])}.")
        elif [stem(path) for path in paths] not in (numbered, [name]):
            listing.faults.append(f"{name} needs {', '.join(numbered)}, and has {_names(paths)}.")
        else:
            listing.cases.append(Case(name, tuple(paths), tuple(masks[name])))
    listing.faults += [f"{name} has no scan in {images}." for name in masks if name not in scans]
    return listing


def _files(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("[!.]*")) if file_ending(path)]


def _names(paths: list[Path]) -> str:
    return ", ".join(path.name for path in paths)
