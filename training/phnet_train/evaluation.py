"""Scoring a model, or another tool's masks, against a data set's masks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from phnet.errors import PHNetError
from phnet.inference.pipeline import segment
from phnet.model.description import Accuracy
from phnet.model.file import Model
from phnet.volume import Segmentation
from phnet_train.dataset import Case, Dataset, read_mask
from phnet_train.metrics import Agreement, compare


@dataclass(frozen=True)
class Score:
    case: str
    organ: str
    agreement: Agreement


def score_model(model: Model, dataset: Dataset, cases: list[Case], device: str) -> list[Score]:
    """Segment each case as a user would. Organs are matched by name."""
    known = model.description.labels
    if lacking := [organ.name for organ in dataset.organs if organ.name not in known]:
        raise PHNetError(f"The model lacks {', '.join(lacking)}. It has {', '.join(known)}.")
    scores: list[Score] = []
    for case in cases:
        scan, reference = dataset.read(case)
        scores += _score(case, segment(scan, model, device=device), reference)
    return scores


def score_masks(folder: Path, dataset: Dataset, cases: list[Case]) -> list[Score]:
    """Score label maps that are named as the data set's masks are, and use its label values."""
    scores: list[Score] = []
    for case in cases:
        scan, reference = dataset.read(case)
        result = read_mask(folder / case.mask_path.name, scan, dataset.organs)
        scores += _score(case, result, reference)
    return scores


def mean_by_organ(scores: list[Score]) -> tuple[Accuracy, ...]:
    by_organ: dict[str, list[Agreement]] = {}
    for score in scores:
        by_organ.setdefault(score.organ, []).append(score.agreement)
    return tuple(
        Accuracy(organ, fmean(a.dice for a in found), fmean(a.hd95_mm for a in found))
        for organ, found in sorted(by_organ.items())
    )


def with_accuracy(model: Model, accuracy: tuple[Accuracy, ...], measured_on: str) -> Model:
    """The model with these figures on its card."""
    card = replace(model.description.card, accuracy=accuracy, measured_on=measured_on)
    return Model(replace(model.description, card=card), model.networks)


def _score(case: Case, result: Segmentation, reference: Segmentation) -> Iterator[Score]:
    for name in (organ.name for organ in reference.organs):
        if agreement := compare(result.mask(name), reference.mask(name), reference.grid):
            yield Score(case.name, name, agreement)
