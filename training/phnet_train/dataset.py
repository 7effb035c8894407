"""Labelled scans in nnU-Net's raw layout, or in the Decathlon's."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from phnet.errors import PHNetError
from phnet.io import read_volume
from phnet.model.description import Card
from phnet.organs import Organ, name_key, organ_named
from phnet.volume import Segmentation, Volume

FOLDS = 5
_CARD_KEYS = "description", "reference", "licence"


@dataclass(frozen=True)
class Case:
    name: str
    scan_path: Path
    mask_path: Path


@dataclass(frozen=True)
class Dataset:
    folder: Path
    modality: str
    organs: tuple[Organ, ...]
    scan_ending: str
    mask_ending: str
    card: Card

    def cases(self, part: Literal["Tr", "Ts"]) -> list[Case]:
        """The cases of `imagesTr` and `labelsTr`, or of `imagesTs` and `labelsTs`."""
        images, labels = self.folder / f"images{part}", self.folder / f"labels{part}"
        scans = _files_by_case(images, self.scan_ending)
        masks = _files_by_case(labels, self.mask_ending)
        faults = [f"{name} has no mask in {labels}." for name in scans if name not in masks]
        faults += [f"{name} has no scan in {images}." for name in masks if name not in scans]
        if faults or not scans:
            raise PHNetError("\n".join(faults) or f"{images} has no *{self.scan_ending}.")
        return [Case(name, scans[name], masks[name]) for name in scans]

    def read(self, case: Case) -> tuple[Volume, Segmentation]:
        """A case's scan and its mask, both upright and on one grid."""
        scan = read_volume(case.scan_path).upright()
        return scan, read_mask(case.mask_path, scan, self.organs)

    def digest(self, cases: list[Case]) -> str:
        """A fingerprint of the organs and of these cases' files."""
        digest = hashlib.sha256(json.dumps({o.name: o.label for o in self.organs}).encode())
        for case in cases:
            digest.update(case.scan_path.read_bytes())
            digest.update(case.mask_path.read_bytes())
        return digest.hexdigest()


def fingerprint(scan: Volume) -> str:
    """The same for an upright scan in any file. Nothing can be read back from it."""
    return hashlib.sha256(scan.voxels[::2, ::3, ::3].astype(np.float32).tobytes()).hexdigest()[:16]


@contextmanager
def naming(case: Case) -> Iterator[None]:
    try:
        yield
    except PHNetError as error:
        raise PHNetError(f"{case.name}: {error}") from error


def read_mask(path: Path, scan: Volume, organs: tuple[Organ, ...]) -> Segmentation:
    """Read a label map that must lie on an upright scan, and hold these organs only."""
    mask = read_volume(path).upright()
    if not mask.grid.matches(scan.grid):
        sizes = ["x".join(map(str, volume.voxels.shape[::-1])) for volume in (mask, scan)]
        same_size = "" if sizes[0] != sizes[1] else ", with another origin, spacing or direction"
        raise PHNetError(f"{path}: the mask is {sizes[0]}, the scan {sizes[1]}{same_size}.")
    values = np.unique(mask.voxels[mask.voxels != 0])
    if (undeclared := np.setdiff1d(values, [organ.label for organ in organs])).size:
        raise PHNetError(f"{path} holds labels that name no organ: {undeclared[:10].tolist()}.")
    return Segmentation(mask.voxels.astype(np.uint8), scan.ijk_to_ras, organs)


def open_dataset(folder: Path) -> Dataset:
    """Read a data set's `dataset.json`."""
    path = folder / "dataset.json"
    try:
        values = json.loads(path.read_bytes())
        decathlon = "modality" in values and "channel_names" not in values
        channels = list(values["modality" if decathlon else "channel_names"].values())
        ending = ".nii.gz" if decathlon else str(values["file_ending"])
        if len(channels) != 1:
            raise ValueError(f"it has {len(channels)} channels, and this release trains on one")
        about, credit, terms = (str(values.get(key, "")) for key in _CARD_KEYS)
        card = Card(about, credit, terms)
        scan_ending = ending if decathlon else f"_0000{ending}"
        modality = str(channels[0]).strip().upper()
        return Dataset(folder, modality, _organs(values["labels"]), scan_ending, ending, card)
    except OSError as error:
        raise PHNetError(f"Cannot read {path}: {error.strerror}.") from error
    except KeyError as error:
        raise PHNetError(f"{path} lacks {error}, which nnU-Net's raw layout has.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise PHNetError(f"Cannot use {path}: {error}.") from error


def split(cases: list[Case], fold: int | None) -> tuple[list[Case], list[Case]]:
    """Training and validation cases: fold k validates on every fifth case from the k-th."""
    if fold is None:
        return cases, []
    validation = cases[fold::FOLDS]
    if len(cases) < 2 or not validation:
        raise PHNetError(f"{len(cases)} cases are too few for fold {fold}. Use --fold all.")
    return [case for case in cases if case not in validation], validation


def _organs(labels: dict[str, Any]) -> tuple[Organ, ...]:
    if all(key.isdigit() for key in labels):  # written from value to name
        labels = {name: value for value, name in labels.items()}
    for name, value in labels.items():
        if not str(value).removesuffix(".0").isdigit():
            raise ValueError(f"the label of {name!r} is {value!r}, not one whole number")
        if name.lower() == "ignore":
            raise ValueError("this release cannot train with an 'ignore' label")
    pairs = sorted((int(float(value)), name) for name, value in labels.items())
    organs = tuple(organ_named(name, value) for value, name in pairs if value)
    if not 0 < len(organs) == len({organ.label for organ in organs}):
        raise ValueError("'labels' must name organs, each with a value of its own")
    if len({name_key(organ.name) for organ in organs}) < len(organs):
        raise ValueError("two of its organs' names differ only in their spelling")
    return organs


def _files_by_case(folder: Path, ending: str) -> dict[str, Path]:
    return {
        path.name[: -len(ending)]: path
        for path in sorted(folder.glob("[!.]*"))
        if path.name.lower().endswith(ending.lower())
    }
