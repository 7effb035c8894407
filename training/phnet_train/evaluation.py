"""Scoring models, or another tool's masks, against a data set's masks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from phnet.errors import PHNetError
from phnet.inference.pipeline import segment
from phnet.io import READERS
from phnet.model.description import Accuracy
from phnet.model.file import Model
from phnet.organs import name_key
from phnet.volume import Segmentation, Volume
from phnet_train.dataset import Case, Dataset, fingerprint, naming, read_mask
from phnet_train.metrics import TOLERANCE_MM, Agreement, compare

_MASK_ENDINGS = (*READERS, ".seg.nrrd")


@dataclass(frozen=True)
class Score:
    case: str
    organ: str
    agreement: Agreement


def score_model(
    models: Sequence[Model],
    dataset: Dataset,
    cases: list[Case],
    device: str,
    tolerance_mm: float = TOLERANCE_MM,
) -> list[Score]:
    """Segment each case as a user would, with a model or an ensemble. Organs match by name."""
    known = {name_key(organ.name): organ for organ in models[0].description.organs}
    if lacking := [organ.name for organ in dataset.organs if name_key(organ.name) not in known]:
        raise PHNetError(f"The model lacks {', '.join(lacking)}. It has {', '.join(known)}.")
    renamed = tuple(replace(known[name_key(o.name)], name=o.name) for o in dataset.organs)
    seen = {scan for model in models for scan in model.description.seen}

    def result_for(case: Case, scan: Volume) -> Segmentation:
        if fingerprint(scan) in seen:
            raise PHNetError("the model was trained on this scan, so it is no test of it.")
        return replace(segment(scan, models, device=device), organs=renamed)

    return score(result_for, dataset, cases, tolerance_mm)


def score_masks(
    folder: Path, dataset: Dataset, cases: list[Case], tolerance_mm: float = TOLERANCE_MM
) -> list[Score]:
    """Score label maps that are named after their cases and use the data set's label values."""
    found = {case: _mask_files(folder, case) for case in cases}
    if faults := [
        f"{len(files)} for {case.name}" for case, files in found.items() if len(files) != 1
    ]:
        raise PHNetError(
            f"{folder} needs one mask a case, and has {', '.join(faults)}. "
            f"A mask is named CASE and one of {', '.join(_MASK_ENDINGS)}."
        )
    return score(
        lambda case, scan: read_mask(found[case][0], scan, dataset.organs),
        dataset,
        cases,
        tolerance_mm,
    )


def score(
    result_for: Callable[[Case, Volume], Segmentation],
    dataset: Dataset,
    cases: list[Case],
    tolerance_mm: float = TOLERANCE_MM,
) -> list[Score]:
    scores = []
    for case in cases:
        scan, reference = dataset.read(case)
        with naming(case):
            result = result_for(case, scan)
        for name in (organ.name for organ in dataset.organs):
            if found := compare(result.mask(name), reference.mask(name), scan.grid, tolerance_mm):
                scores.append(Score(case.name, name, found))
    return scores


def by_organ(scores: list[Score]) -> dict[str, list[Agreement]]:
    names = sorted({score.organ for score in scores})
    return {name: [s.agreement for s in scores if s.organ == name] for name in names}


def with_accuracy(model: Model, scores: list[Score], measured_on: str) -> Model:
    """The model with each organ's mean figures on its card."""
    accuracy = tuple(
        Accuracy(organ, fmean(a.dice for a in found), fmean(a.hd95_mm for a in found))
        for organ, found in by_organ(scores).items()
    )
    card = replace(model.description.card, accuracy=accuracy, measured_on=measured_on)
    return Model(replace(model.description, card=card), model.networks)


def _mask_files(folder: Path, case: Case) -> list[Path]:
    names = (case.name + channel + end for channel in ("", "_0000") for end in _MASK_ENDINGS)
    return [folder / name for name in names if (folder / name).is_file()]
