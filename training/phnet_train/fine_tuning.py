"""Fine-tuning on a user's saved cases, with the old and the new model scored side by side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from phnet.errors import PHNetError
from phnet.model.file import load_model
from phnet.organs import name_key
from phnet_train.checkpoint import Budget
from phnet_train.data.checked import Checked
from phnet_train.data.dataset import open_dataset
from phnet_train.evaluation import accuracy_of
from phnet_train.request import Request
from phnet_train.run import train_with
from phnet_train.validation import Judge
from phnet_train.workplace import working_in


@dataclass(frozen=True)
class OrganComparison:
    organ: str
    old_dice: float | None  # None for an organ that the old model lacks
    new_dice: float


@dataclass(frozen=True)
class Comparison:
    model_file: Path
    held_back: int
    organs: tuple[OrganComparison, ...]


def fine_tune(
    cases: Path,
    folder: Path,
    model: Path,
    *,
    minutes: float | None = None,
    steps: int | None = None,
    progress: Callable[[float], object] = lambda done: None,
) -> Comparison:
    """Hold back a fifth of the patients, and learn from the others. Writes only in `folder`."""
    dataset, old = open_dataset(cases), load_model(model)
    patients = len({case.group for case in dataset.cases("Tr")})
    if patients < 2:
        raise PHNetError("Fine-tuning needs cases of two patients or more: one is held back.")
    budget = Budget(steps, "steps") if steps else Budget(minutes, "minutes") if minutes else None
    request = Request(dataset, folder / "run", budget=budget, start=old, report=False)
    with working_in(request.folder) as cache:
        data = Checked.of(dataset, cache, old.description)
        if len(data.learnt(data.facts, old.description)) == patients:
            raise PHNetError("This model has learnt from all these cases. Save a new patient's.")
        finished = train_with(request, cache, data, progress=progress)
    if not finished:
        raise PHNetError("Fine-tuning was stopped.")
    judged, known = finished.cases or [], set(map(name_key, old.description.labels))
    shared = tuple(organ for organ in dataset.organs if name_key(organ.name) in known)
    old_scores = Judge(request, replace(dataset, organs=shared), judged).scores(old, judged)
    # An organ goes unscored where neither the model nor the user found it: they agree there.
    dice = [
        {name_key(a.organ): a.dice for a in accuracy_of(s)}
        for s in (old_scores, finished.scores or [])
    ]
    rows = tuple(
        OrganComparison(
            organ.name, dice[0].get(key, 100) if key in known else None, dice[1].get(key, 100)
        )
        for organ in dataset.organs
        if (key := name_key(organ.name)) in dice[0] or key in dice[1]
    )
    return Comparison(request.model_file, len(judged), rows)
