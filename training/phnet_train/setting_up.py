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
from phnet.organs import name_key
from phnet_train.checkpoint import RunState
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case, Labelled
from phnet_train.data.checked import Checked
from phnet_train.data.faults import for_each
from phnet_train.data.names import is_lesion
from phnet_train.data.prepared import TrainingScan, write_prepared
from phnet_train.data.survey import nestings, survey, with_sure_share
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
    data: Checked
    description: Description
    scans: list[TrainingScan]
    validation: list[Case]

    @property
    def nestings(self) -> set[tuple[int, int]]:
        return nestings(self.description.organs, list(self.data.facts.values()))


def set_up(
    request: Request,
    cache: Cache,
    device: torch.device,
    state: RunState | None,
    plan: Plan | None,
    data: Checked | None = None,
) -> Setup:
    """Go on from `state`, or begin with `plan`, or with the proposed one."""
    earlier = state.earlier if state else request.earlier
    data = data or Checked.of(request.dataset, cache, earlier)
    dataset, facts, organs = data.dataset, data.facts, data.organs
    logger.info("%s", data.summary())
    if state is None:
        plan = plan or proposed_plan(request, data, device)
        if plan.mirror and (sided := [organ.name for organ in organs if organ.side]):
            raise PHNetError(f"The plan's mirror must be 0, or {sided[0]} would change sides.")
        state = _begun(request, plan, data)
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
    organs = tuple(with_sure_share(o, list(facts.values()), state.plan.sure_share) for o in organs)
    description = Description(channels, stages, organs, dataset.declared.card, tuple(sorted(seen)))
    return Setup(state, data, description, scans, data.unseen(validation, description))


def proposed_plan(request: Request, data: Checked, device: torch.device) -> Plan:
    """The whole set is surveyed, so that all folds get one recipe and share their scans."""
    channels, organs, changes = data.dataset.channels, data.organs, request.changes or {}
    found = survey(list(data.facts.values()), channels, organs)
    means = Means(Machine.of(device), request.minutes, len(organs) + 1)
    if earlier := request.earlier:
        new = {name_key(organ.name) for organ in organs} - set(map(name_key, earlier.labels))
        return fine_tuning_plan(earlier, channels, found, changes, means, bool(new))
    return make_plan(found, changes, request.architecture, request.preset, means)


def _begun(request: Request, plan: Plan, data: Checked) -> RunState:
    earlier, cases = request.earlier, data.facts.keys()
    learnt = data.learnt(cases, earlier) if earlier and not request.one_of_all_folds else ()
    training, validation = request.dataset.split(request.fold, learnt)
    validating = tuple(case.name for case in validation)
    unused = tuple(case.name for case in cases - {*training, *validation})
    write_text(request.folder / USED, json.dumps(asdict(plan), indent=2))
    if request.start and request.dataset.is_partial:
        save_model(request.start, request.folder / FIRST_MODEL)
    logger.info("Plan: %s", json.dumps(asdict(plan)))
    preset, digest = request.chosen_preset, request.dataset.digest(training)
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
