"""From a request to all that the loop needs: a checked set, a plan, and prepared scans."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from phnet.batch.records import fingerprint
from phnet.errors import PHNetError
from phnet.inference.pipeline import segment
from phnet.model.description import Description
from phnet.model.file import Model, load_model, save_model
from phnet.organs import Organ, name_key
from phnet_train.checkpoint import Budget, RunState
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case, Labelled
from phnet_train.data.check import Facts, check, for_each, summary
from phnet_train.data.dataset import Dataset
from phnet_train.data.names import is_lesion
from phnet_train.data.prepared import TrainingScan, write_prepared
from phnet_train.data.survey import nestings, survey, with_clean_up
from phnet_train.machine import Machine
from phnet_train.plan import USED, Plan
from phnet_train.planning import Means, fine_tuning_plan, make_plan
from phnet_train.request import Request
from phnet_train.tables import write_text

logger = logging.getLogger(__name__)

FIRST_MODEL = ".first.safetensors"  # in the run's folder, while a fine-tuning is unfinished


@dataclass(frozen=True)
class Setup:
    state: RunState
    dataset: Dataset  # with the model's organs
    description: Description
    scans: list[TrainingScan]
    validation: list[Case]
    summary: str  # of the data
    nestings: set[tuple[int, int]]


def set_up(
    request: Request, cache: Cache, device: torch.device, state: RunState | None, plan: Plan | None
) -> Setup:
    """Go on from `state`, or begin with `plan`, or with the proposed one."""
    earlier = state.earlier if state else request.start and request.start.description
    dataset = request.dataset.keeping(earlier.organs) if earlier else request.dataset
    facts = check(dataset, cache)
    organs = _organs(dataset, facts)
    logger.info("%s", about := summary(dataset, list(facts.values())))
    if state is None:
        plan = plan or _proposed(request, organs, facts, device)
        if plan.mirror and (sided := [organ.name for organ in organs if organ.side]):
            raise PHNetError(f"The plan's mirror must be 0, or {sided[0]} would change sides.")
        state = _begun(request, plan, facts)
    training, validation = state.split(list(facts))

    first = request.folder / FIRST_MODEL
    teacher = load_model(first) if earlier and dataset.is_partial else None
    key = state.plan.recipe, teacher and fingerprint(first)

    def prepared(case: Case) -> TrainingScan:
        def write(path: Path) -> None:
            given = dataset.read(case)
            given = _filled_in(given, teacher, request.device) if teacher else given
            write_prepared(given, state.plan.recipe, path)

        return TrainingScan.at(cache.entry((facts[case].digest, key), write))

    scans = list(for_each(prepared, training).values())
    seen = {*(earlier.seen if earlier else ()), *(facts[case].fingerprint for case in training)}
    channels, stages = earlier.channels if earlier else dataset.channels, (state.plan.stage,)
    description = Description(channels, stages, organs, dataset.declared.card, tuple(sorted(seen)))
    unseen = of_unseen_patients({case: facts[case].fingerprint for case in validation}, description)
    inside = nestings(organs, list(facts.values()))
    return Setup(state, dataset, description, scans, unseen, about, inside)


def proposed_plan(request: Request, cache: Cache, device: torch.device) -> Plan:
    """That of a run which is counted in steps, so that it is the same on any number of cores."""
    facts, request = check(request.dataset, cache), replace(request, budget=Budget(1, "steps"))
    return _proposed(request, _organs(request.dataset, facts), facts, device)


def of_unseen_patients(fingerprints: dict[Case, str], model: Description) -> list[Case]:
    """The cases that can judge a model: none of their group's scans is one that it learnt from."""
    known = {case.group for case, scan in fingerprints.items() if scan in model.seen}
    for case in (case for case in fingerprints if case.group in known):
        logger.warning("%s does not validate: a scan of its patient is trained on.", case.name)
    return [case for case in fingerprints if case.group not in known]


def _organs(dataset: Dataset, facts: dict[Case, Facts]) -> tuple[Organ, ...]:
    return tuple(with_clean_up(organ, list(facts.values())) for organ in dataset.organs)


def _proposed(
    request: Request, organs: tuple[Organ, ...], facts: dict[Case, Facts], device: torch.device
) -> Plan:
    """The whole set is surveyed, so that all folds get one recipe and share their scans."""
    channels, changes = request.dataset.channels, request.changes or {}
    data = survey(list(facts.values()), channels, organs)
    means = Means(Machine.of(device), request.minutes, len(organs) + 1)
    if request.start:
        first = request.start.description
        new = {name_key(organ.name) for organ in organs} - set(map(name_key, first.labels))
        return fine_tuning_plan(first, channels, data, changes, means, bool(new))
    return make_plan(data, changes, request.architecture, request.preset, means)


def _begun(request: Request, plan: Plan, facts: dict[Case, Facts]) -> RunState:
    earlier = request.start.description if request.start else None
    learnt = {case.group for case in facts if earlier and facts[case].fingerprint in earlier.seen}
    training, validation = request.dataset.split(
        request.fold, () if request.one_of_all_folds else learnt
    )
    validating = tuple(case.name for case in validation)
    unused = tuple(case.name for case in facts.keys() - {*training, *validation})
    write_text(request.folder / USED, json.dumps(asdict(plan), indent=2))
    if request.start and request.dataset.is_partial:
        save_model(request.start, request.folder / FIRST_MODEL)
    logger.info("Plan: %s", json.dumps(asdict(plan)))
    preset = request.preset or (request.changes or {}).get("preset", "fast")
    digest = request.dataset.digest(training)
    return RunState(
        plan, request.budget_for(plan), request.fold, digest, earlier, preset, validating, unused
    )


def _filled_in(given: Labelled, teacher: Model, device: str) -> Labelled:
    """A model's own masks stand in for organs that nobody contoured, lest it forget them."""
    ours = {name_key(o.name): o for o in given.mask.organs if o.name in given.uncontoured}
    known = {
        o.label: ours[k] for o in teacher.description.organs if (k := name_key(o.name)) in ours
    }
    if not known:
        return given
    found = segment(given.scan, teacher, channels=given.channels, device=device).relabelled(known)
    lesions = [organ.label for organ in known.values() if is_lesion(organ.name)]
    free = (given.mask.voxels == 0) | np.isin(found.voxels, lesions)
    given.mask.voxels[free] = found.voxels[free]
    return replace(given, uncontoured=given.uncontoured - {o.name for o in known.values()})
