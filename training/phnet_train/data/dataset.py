"""A folder of labelled scans, in any of the layouts."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal

from phnet.errors import PHNetError
from phnet.io import files_of
from phnet.organs import Organ, name_key
from phnet_train.data import declared as declarations
from phnet_train.data.case import Case, Labelled, Listing, holds_segments
from phnet_train.data.channels import guess_channels, read_channels
from phnet_train.data.declared import MOST_ORGANS, Declared, read_declared
from phnet_train.data.faults import refuse
from phnet_train.data.label_map_layout import list_label_maps
from phnet_train.data.masks import read_label_map, read_named
from phnet_train.data.named_layout import list_named
from phnet_train.data.names import organs_of
from phnet_train.data.split import Split, grouped, split


@dataclass(frozen=True)
class Dataset:
    folder: Path
    declared: Declared
    channels: tuple[str, ...]
    organs: tuple[Organ, ...]
    label_maps: bool  # or else its masks have names
    training: Listing
    held_out: Listing

    @property
    def is_partial(self) -> bool:
        """Whether an organ that a case has no mask for may be there all the same."""
        return self.declared.partial_labels or not self.label_maps

    def cases(self, part: Literal["Tr", "Ts"]) -> list[Case]:
        """The training cases, or the held-out ones."""
        listing = self.training if part == "Tr" else self.held_out
        refuse(listing.faults)
        return listing.cases

    def keeping(self, known: tuple[Organ, ...]) -> Dataset:
        """With a model's organs too, if they may be in these scans without a mask.

        They keep their labels, unless the data set declares its own.
        """
        if not self.is_partial:
            return self
        first, second = (self.organs, known) if self.declared.organs else (known, self.organs)
        keys, labels = {name_key(o.name) for o in first}, {o.label for o in first}
        more = [organ for organ in second if name_key(organ.name) not in keys]
        if len(first) + len(more) > MOST_ORGANS:
            raise PHNetError(f"The model and the data set have over {MOST_ORGANS} organs together.")
        free = (label for label in range(1, 256) if label not in labels)
        organs = first + tuple(replace(organ, label=next(free)) for organ in more)
        faults = [] if self.label_maps else organs_of(self.training.cases, self.declared, known)[1]
        faults = list(dict.fromkeys(self.training.faults + faults))
        return replace(self, organs=organs, training=Listing(self.training.cases, faults))

    def split(self, fold: int | None, learnt: Collection[str] = ()) -> Split:
        return split(self.cases("Tr"), fold, self.folder, learnt)

    def read(self, case: Case) -> Labelled:
        first, *further = read_channels(case, len(self.channels))
        if self.label_maps:
            found = read_label_map(case.mask_paths[0], first.upright(), self.declared)
            more = {organ.name for organ in self.organs[len(self.declared.organs) :]}
            mask = replace(found.mask, organs=self.organs)
            found = replace(found, mask=mask, uncontoured=found.uncontoured | more)
        else:
            found = read_named(case, first.upright(), self.organs, self.declared)
        return replace(found, channels=tuple(further))

    def digest(self, cases: list[Case], files: Callable[[Path], list[Path]] = files_of) -> str:
        """A fingerprint of all that decides what `read` gives for these cases."""
        digest = hashlib.sha256(json.dumps({o.name: o.label for o in self.organs}).encode())
        for rule in ("rename", "partial_labels", "ignore_label"):
            if value := getattr(self.declared, rule):
                digest.update(repr((rule, value)).encode())
        for case in cases:
            for path in chain.from_iterable(map(files, case.paths)):
                try:
                    with path.open("rb") as file:
                        hashlib.file_digest(file, lambda: digest)
                except OSError as error:
                    raise PHNetError(f"Cannot read {path}: {error.strerror}.") from error
            if not self.label_maps:
                digest.update(repr([path.name for path in case.mask_paths]).encode())
        return digest.hexdigest()

    def had_digest(self, cases: list[Case], stored: str) -> bool:
        """What was stored up to release 0.3.0 leaves out the voxels behind a detached header."""
        return stored == self.digest(cases) or stored == self.digest(cases, lambda path: [path])


def open_dataset(folder: Path) -> Dataset:
    """Find a folder's cases and organs. Faults of single cases are kept, to be listed together."""
    if not folder.is_dir():
        raise PHNetError(f"{folder} is no folder.")
    declared = read_declared(folder)
    masks = list(folder.glob("labelsT[rs]/[!.]*"))
    label_maps = bool(masks or (folder / "imagesTr").is_dir()) and not any(
        map(holds_segments, masks)
    )
    channels, organs = declared.channels, declared.organs
    if label_maps:
        if not (channels and organs):
            raise PHNetError(
                f"Label maps need {folder / declarations.FILE} to say what they hold, such as "
                '{"channel_names": {"0": "CT"}, "labels": {"liver": 1}}.'
            )
        if declared.rename:
            raise PHNetError("'rename' is for masks with names. Change a label map's in 'labels'.")
        training, held_out = (list_label_maps(folder, part, len(channels)) for part in ("Tr", "Ts"))
    else:
        training, held_out = list_named(folder)
        named = training if training.cases else held_out
        organs, faults = organs_of(named.cases, declared)
        if named is training:
            held_out.faults += organs_of(held_out.cases, declared, organs)[1]
        guessed, differing = guess_channels(named.cases)
        channels, named.faults = channels or guessed, named.faults + faults + differing
    if not training.cases:
        training.faults.append(
            f"{folder} holds no training case. Give it CASE/ct.nii.gz with "
            "CASE/segmentations/ORGAN.nii.gz, or CASE.nrrd with CASE.seg.nrrd, or imagesTr with "
            "labelsTr."
        )
    grouped(training, held_out, folder)
    return Dataset(folder, declared, channels, organs, label_maps, training, held_out)
