"""Running a study: every variant and seed is trained, and scored on the validation fold."""

from __future__ import annotations

import json
import logging
import re
import time
from dataclasses import asdict, dataclass, replace
from statistics import median

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from phnet.errors import PHNetError
from phnet.inference.device import choose_device
from phnet.inference.pipeline import segment
from phnet.model.file import Model, load_model
from phnet.schema import parse
from phnet.volume import Segmentation
from phnet_train.checkpoint import Budget
from phnet_train.claim import claim
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case, Labelled
from phnet_train.data.checked import Checked
from phnet_train.evaluation import score
from phnet_train.plan import Plan, used_plan
from phnet_train.report import summarise
from phnet_train.request import Request
from phnet_train.run import train_with
from phnet_train.setting_up import proposed_plan
from phnet_train.studies import STUDIES
from phnet_train.tables import write_text
from phnet_train.workplace import working_in

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    """What one seed of one variant came to."""

    dice: float
    hd95_mm: float
    parameters: int
    flops: int  # of one patch's forward pass; a multiply-add is two
    seconds: float  # to segment the median validation scan


def run_study(name: str, request: Request, seeds: int) -> dict[str, list[Outcome]] | None:
    """Each variant's outcomes, or None if it was stopped. What is finished is not done again."""
    if name not in STUDIES:
        raise PHNetError(f"There is no study {name!r}. The studies are: {', '.join(STUDIES)}.")
    request = replace(request, architecture=STUDIES[name].architecture, report=False)
    with working_in(request.folder) as cache:
        return _run_variants(name, request, seeds, cache)


def _run_variants(
    name: str, request: Request, seeds: int, cache: Cache
) -> dict[str, list[Outcome]] | None:
    data = Checked.of(request.dataset, cache)
    in_steps = replace(request, budget=Budget(1, "steps"))  # so any number of cores gets one plan
    base = proposed_plan(in_steps, data, choose_device(request.device))
    if begun := [plan for run in request.folder.glob("runs/*") if (plan := used_plan(run))]:
        first = min(begun, key=lambda plan: plan.seed)  # variants differ in their networks alone
        base = replace(first, network=base.network, tiled=base.tiled)
    try:
        variants = STUDIES[name].variants_of(base, request.chosen_preset)
    except ValueError as error:
        raise PHNetError(f"The plan does not suit {name}: {error}.") from error
    claim(request, name)
    outcomes: dict[str, list[Outcome]] = {variant: [] for variant in variants}
    for seed in range(base.seed, base.seed + seeds):
        for variant, plan in variants.items():
            logger.info("%s, seed %d", variant, seed)
            folder = request.folder / "runs" / re.sub(r"[^\w.]+", "-", f"{variant} seed {seed}")
            run = replace(request, folder=folder, changes=None, architecture=None, resume=True)
            if not train_with(run, cache, data, replace(plan, seed=seed), validate=False):
                return None
            outcomes[variant].append(_outcome(run, plan, data))
    return outcomes


def count_flops(model: Model, patch: tuple[int, ...]) -> int:
    """Convolutions and matrix products. torch counts attention only when it is spelt out."""
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model.network(torch.zeros(1, len(model.description.channels), *patch))
    return counter.get_total_flops()


def _outcome(run: Request, plan: Plan, data: Checked) -> Outcome:
    path = run.folder / "outcome.json"
    if not path.exists():
        write_text(path, json.dumps(asdict(_measure(run, plan, data)), indent=2))
    try:
        return parse(Outcome, json.loads(path.read_bytes()), "outcome")
    except ValueError as error:
        raise PHNetError(f"{path} is damaged: {error}. Delete it to measure again.") from error


def _measure(run: Request, plan: Plan, data: Checked) -> Outcome:
    model, times = load_model(run.model_file), []

    def timed(case: Case, given: Labelled) -> Segmentation:
        started = time.perf_counter()
        result = segment(given.scan, model, channels=given.channels, device=run.device)
        times.append(time.perf_counter() - started)
        return result

    validation = data.unseen(run.dataset.split(run.fold)[1], model.description)
    if not validation:
        raise PHNetError("No validation case is new to the models. Choose another --fold.")
    mean = summarise(score(timed, run.dataset, validation))[-1].estimates
    parameters = sum(weight.numel() for weight in model.network.parameters())
    flops = count_flops(model, plan.patch)
    return Outcome(mean["dice"].mean, mean["hd95_mm"].mean, parameters, flops, median(times))
