"""Scoring models, or another tool's masks, against a data set's masks. Only models need torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from numpy.typing import NDArray

import phnet
from phnet.errors import PHNetError
from phnet.io import READERS
from phnet.model.description import Accuracy
from phnet.organs import name_key
from phnet.volume import Box, Segmentation, box_over
from phnet_train.data.case import Case, Labelled, fingerprint, naming
from phnet_train.data.dataset import Dataset
from phnet_train.data.declared import Declared
from phnet_train.data.masks import read_label_map
from phnet_train.data.names import is_lesion
from phnet_train.metrics import TOLERANCE_MM, Agreement, Detection, compare, detect

ResultFor = Callable[[Case, Labelled], Segmentation]

_MASK_ENDINGS = (*READERS, ".seg.nrrd")


@dataclass(frozen=True)
class Score:
    case: str
    organ: str
    agreement: Agreement
    detection: Detection = Detection()


def by_model(models: Sequence[phnet.Model], dataset: Dataset, device: str) -> ResultFor:
    """Segment each case as a user would, with a model or an ensemble. Organs match by name."""
    known = {name_key(organ.name): organ for organ in models[0].description.organs}
    if lacking := [organ.name for organ in dataset.organs if name_key(organ.name) not in known]:
        has = ", ".join(models[0].description.labels)
        raise PHNetError(f"The model lacks {', '.join(lacking)}. It has {has}.")
    renamed = tuple(replace(known[name_key(o.name)], name=o.name) for o in dataset.organs)
    seen = {scan for model in models for scan in model.description.seen}

    def result_for(case: Case, given: Labelled) -> Segmentation:
        if fingerprint(given.scan) in seen:
            raise PHNetError("the model was trained on this scan, so it is no test of it.")
        result = phnet.segment(given.scan, models, channels=given.channels, device=device)
        return replace(result, organs=renamed)

    return result_for


def from_folder(folder: Path, dataset: Dataset, cases: list[Case]) -> ResultFor:
    """Label maps that are named after their cases and use the data set's label values."""
    found = {case: _mask_files(folder, case) for case in cases}
    if faults := [
        f"{len(files)} for {case.name}" for case, files in found.items() if len(files) != 1
    ]:
        raise PHNetError(
            f"{folder} needs one mask a case, and has {', '.join(faults)}. "
            f"A mask is named CASE and one of {', '.join(_MASK_ENDINGS)}."
        )
    declared = Declared(organs=dataset.organs)
    return lambda case, given: read_label_map(found[case][0], given.scan, declared).mask


def score(
    result_for: ResultFor, dataset: Dataset, cases: list[Case], tolerance_mm: float = TOLERANCE_MM
) -> list[Score]:
    """An organ that was not contoured in a case is left out, and so are ignored voxels."""
    scores = []
    for case in cases:
        with naming(case):
            given = dataset.read(case)
            result = result_for(case, given)
        if lesions := [
            o.label for o in result.organs if o.name in given.uncontoured and is_lesion(o.name)
        ]:
            np.copyto(
                result.voxels,
                _as_labels_of(result, given.mask),
                where=np.isin(result.voxels, lesions),
            )
        if given.ignored is not None:
            result.voxels[given.ignored] = 0
        boxes = _boxes_by_name(result), _boxes_by_name(given.mask)
        for name in (o.name for o in dataset.organs if o.name not in given.uncontoured):
            box = box_over(some[name] for some in boxes if name in some) or (slice(1),) * 3
            masks = result.cropped(box).mask(name), given.mask.cropped(box).mask(name)
            if agreement := compare(*masks, given.scan.grid, tolerance_mm):
                scores.append(Score(case.name, name, agreement, detect(*masks)))
    return scores


def _boxes_by_name(labels: Segmentation) -> dict[str, Box]:
    boxes = labels.boxes()
    return {organ.name: boxes[organ.label] for organ in labels.organs if organ.label in boxes}


def _as_labels_of(result: Segmentation, reference: Segmentation) -> NDArray[np.uint8]:
    """A lesion that nobody contoured stands for whatever organ it lies in."""
    theirs = {organ.name: organ for organ in result.organs}
    return reference.relabelled({o.label: theirs[o.name] for o in reference.organs}).voxels


def by_organ(scores: list[Score]) -> dict[str, list[Agreement]]:
    names = sorted({score.organ for score in scores})
    return {name: [s.agreement for s in scores if s.organ == name] for name in names}


def accuracy_of(scores: list[Score]) -> tuple[Accuracy, ...]:
    rows = []
    for organ, found in by_organ(scores).items():
        dice, hd95_mm = [a.dice for a in found], fmean(a.hd95_mm for a in found)
        rows.append(
            Accuracy(organ, fmean(dice), hd95_mm, stdev(dice) if dice[1:] else None, len(dice))
        )
    return tuple(rows)


def with_accuracy(model: phnet.Model, scores: list[Score], measured_on: str) -> phnet.Model:
    """The model with each organ's figures on its card."""
    card = replace(model.description.card, accuracy=accuracy_of(scores), measured_on=measured_on)
    return replace(model, description=replace(model.description, card=card))


def _mask_files(folder: Path, case: Case) -> list[Path]:
    names = (case.name + channel + end for channel in ("", "_0000") for end in _MASK_ENDINGS)
    return [folder / name for name in names if (folder / name).is_file()]
