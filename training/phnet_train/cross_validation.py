"""Five-fold cross-validation: each case is scored by the one model that was not trained on it."""

from __future__ import annotations

from dataclasses import replace

from phnet.model.file import load_model
from phnet_train import team
from phnet_train.claim import claim
from phnet_train.data.cache import Cache
from phnet_train.data.check import check
from phnet_train.data.split import FOLDS
from phnet_train.evaluation import Score
from phnet_train.metrics import TOLERANCE_MM
from phnet_train.plan import used_plan
from phnet_train.report import write_report
from phnet_train.request import Request
from phnet_train.run import train_with
from phnet_train.setting_up import of_unseen_patients
from phnet_train.validation import Judge
from phnet_train.workplace import working_in


def cross_validate(request: Request) -> str | None:
    """Train each fold by the first one's plan. Returns the summary, or None if it was stopped."""
    with working_in(request.folder) as cache:
        if team.is_first():
            check(request.dataset, cache)
            for fold in range(FOLDS):
                request.dataset.split(fold)  # too few cases show at once
            claim(request, "cross-validation")
        team.wait()
        scores = []
        for fold in range(FOLDS):
            folder = request.folder / f"fold_{fold}"
            one = replace(request, fold=fold, folder=folder, resume=True, one_of_all_folds=True)
            if not (finished := train_with(one, cache, used_plan(request.folder / "fold_0"))):
                return None
            scores += _scored_again(one, cache) if finished.scores is None else finished.scores
        return write_report(scores, request.folder, TOLERANCE_MM) if team.is_first() else ""


def _scored_again(run: Request, cache: Cache) -> list[Score]:
    model, facts = load_model(run.model_file), check(run.dataset, cache)
    validation = {case: facts[case].fingerprint for case in run.dataset.split(run.fold)[1]}
    cases = of_unseen_patients(validation, model.description)
    return Judge(run, run.dataset, cases).scores(model, cases)
