"""Five-fold cross-validation: each case is scored by the one model that was not trained on it."""

from __future__ import annotations

from dataclasses import replace

from phnet.model.file import load_model
from phnet_train.claim import claim
from phnet_train.dataset import FOLDS, split
from phnet_train.evaluation import score_model
from phnet_train.metrics import TOLERANCE_MM
from phnet_train.report import write_report
from phnet_train.run import Request, train


def cross_validate(request: Request) -> str | None:
    """Train each fold in a folder of its own. Returns the summary, or None if it was stopped."""
    cases = request.dataset.cases("Tr")
    validation = [split(cases, fold)[1] for fold in range(FOLDS)]  # too few cases show at once
    claim(request, "cross-validation")
    scores = []
    for fold, own in enumerate(validation):
        one = replace(request, fold=fold, folder=request.folder / f"fold_{fold}")
        if not train(one):
            return None
        scores += score_model([load_model(one.model_file)], request.dataset, own, request.device)
    return write_report(scores, request.folder, TOLERANCE_MM)
