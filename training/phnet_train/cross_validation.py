"""Five-fold cross-validation: each case is scored by the one model that was not trained on it."""

from __future__ import annotations

from dataclasses import replace

from phnet.model.file import load_model
from phnet_train import team
from phnet_train.claim import claim
from phnet_train.data.cache import Cache
from phnet_train.data.checked import Checked
from phnet_train.data.split import FOLDS
from phnet_train.evaluation import Score
from phnet_train.metrics import TOLERANCE_MM
from phnet_train.plan import used_plan
from phnet_train.report import write_report
from phnet_train.request import Request
from phnet_train.run import train_with
from phnet_train.validation import Judge
from phnet_train.workplace import working_in


def cross_validate(request: Request) -> str | None:
    """Train each fold by the first one's plan. Returns the summary, or None if it was stopped."""
    with working_in(request.folder) as cache:
        (data,) = team.gathered([_claimed(request, cache)] if team.is_first() else [])
        scores = []
        for fold in range(FOLDS):
            folder = request.folder / f"fold_{fold}"
            one = replace(request, fold=fold, folder=folder, resume=True, one_of_all_folds=True)
            plan = used_plan(request.folder / "fold_0")
            if not (finished := train_with(one, cache, data, plan)):
                return None
            scores += _scored_again(one, data) if finished.scores is None else finished.scores
        return write_report(scores, request.folder, TOLERANCE_MM) if team.is_first() else ""


def _claimed(request: Request, cache: Cache) -> Checked:
    data = Checked.of(request.dataset, cache, request.earlier)
    for fold in range(FOLDS):
        request.dataset.split(fold)  # too few cases show at once
    claim(request, "cross-validation")
    return data


def _scored_again(run: Request, data: Checked) -> list[Score]:
    model = load_model(run.model_file)
    cases = data.unseen(data.dataset.split(run.fold)[1], model.description)
    return Judge(run, data.dataset, cases).scores(model, cases)
