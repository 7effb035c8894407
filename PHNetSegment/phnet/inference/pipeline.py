"""The whole way from a scan to its organs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from phnet.errors import ChannelError, PHNetError
from phnet.inference.clean_up import clean_up
from phnet.inference.context import Context
from phnet.inference.decision import Decision, decide
from phnet.inference.device import choose_device
from phnet.inference.doubt import Doubt, find_doubt
from phnet.inference.ensemble import Votes, check_members
from phnet.inference.prepare import Prepared, prepare
from phnet.inference.restore import restore
from phnet.inference.run import run_model
from phnet.inference.tiling import Progress
from phnet.model.file import Model
from phnet.naming import choose_organs
from phnet.volume import Region, Segmentation, Volume

logger = logging.getLogger(__name__)

_CPU_MEMORY_MB = 700  # keeps the whole process, on a usual CT, under 1.25 GB
_GPU_MEMORY_MB = 4000


def segment(
    scan: Volume,
    model: Model | Sequence[Model],
    *,
    channels: Sequence[Volume] = (),
    organs: Iterable[str] | None = None,
    region: ArrayLike | None = None,
    device: str = "auto",
    memory_mb: float | None = None,
    progress: Progress = lambda done: None,
) -> Segmentation:
    """Find a model's organs in a scan, and return them as labels on the scan's own grid.

    Several models make an ensemble, with the first one's labels. `channels` are the further scans
    that a model takes, on any grid in the same patient space. `organs` names those that are wanted.
    `region` is two opposite corners in RAS millimetres, outside which the result is empty.
    `device` is auto, cpu, cuda or mps. A scan whose one pass through a network would take more than
    `memory_mb` is run in slabs. `progress` is called with the share that is done, up to 1.
    """
    result, _ = _segment(scan, model, channels, organs, region, device, memory_mb, progress)
    progress(1)
    return result


def segment_with_doubt(
    scan: Volume,
    model: Model | Sequence[Model],
    *,
    channels: Sequence[Volume] = (),
    organs: Iterable[str] | None = None,
    region: ArrayLike | None = None,
    device: str = "auto",
    memory_mb: float | None = None,
    progress: Progress = lambda done: None,
) -> tuple[Segmentation, Doubt]:
    """As `segment`, and also where the model is unsure."""
    result, doubting = _segment(scan, model, channels, organs, region, device, memory_mb, progress)
    doubt = doubting()
    progress(1)
    return result, doubt


def _segment(
    scan: Volume,
    model: Model | Sequence[Model],
    channels: Sequence[Volume],
    names: Iterable[str] | None,
    corners: ArrayLike | None,
    device: str,
    memory_mb: float | None,
    progress: Progress,
) -> tuple[Segmentation, Callable[[], Doubt]]:
    models = [model] if isinstance(model, Model) else list(model)
    check_members([member.description for member in models], len(channels))
    known = models[0].description.organs
    organs = choose_organs(known, names)
    region = None if corners is None else Region.between(corners)
    chosen = choose_device(device)
    members = list(zip(models, _prepare_each(scan, models, channels, region), strict=True))
    finest = min((prepared for _, prepared in members), key=lambda p: p.grid.voxel_ml)
    progress(0.15)

    @torch.inference_mode()
    def decide_on(device: torch.device, memory_mb: float) -> Decision:
        def runs(n: int, member: Model, prepared: Prepared) -> Iterator[Tensor]:
            def report(done: float) -> None:
                progress(0.15 + 0.7 * (n + done) / len(members))

            return run_model(member, prepared, device, memory_mb, report)

        if len(members) == 1:
            return decide(runs(0, *members[0]), finest.grid.shape)
        votes = Votes(models[0].description, finest.grid)
        for n, (member, prepared) in enumerate(members):
            votes.add(member.description, runs(n, member, prepared), prepared.grid)
        return decide(votes.scores(), finest.grid.shape)

    decision = _with_cpu_in_reserve(decide_on, chosen, memory_mb)
    by_class = {known.index(organ) + 1: organ for organ in organs}
    findings = [f for f in clean_up(decision, known, finest.grid.voxel_ml) if f.index in by_class]
    result = restore(decision, findings, finest, scan, organs, region)
    return result, partial(find_doubt, decision, findings, finest.grid, by_class, region)


def _prepare_each(
    scan: Volume, models: list[Model], channels: Sequence[Volume], region: Region | None
) -> list[Prepared]:
    """Members that need the same input share it."""
    if region:
        region.check_meets(scan.grid)
    needs = [(m.stage.recipe, region and Context.of(region, m.stage)) for m in models]
    try:
        made = {
            (recipe, context): prepare(scan, recipe, channels, context.slices if context else None)
            for recipe, context in set(needs)
        }
    except ChannelError as error:
        raise ChannelError(f"{error} {models[0].description.wants}") from error
    return [made[need] for need in needs]


def _with_cpu_in_reserve(
    work: Callable[[torch.device, float], Decision], device: torch.device, memory_mb: float | None
) -> Decision:
    """A full GPU gets smaller slabs. After that, or any other failure, the CPU takes over."""
    budget = memory_mb or _GPU_MEMORY_MB
    for attempt in () if device.type == "cpu" else (budget, budget / 16):
        try:
            return work(device, attempt)
        except (RuntimeError, FloatingPointError) as error:
            if attempt == budget and "out of memory" in str(error):
                logger.warning("The GPU is full, so smaller slabs are tried.")
                continue
            logger.warning("The GPU failed, so the CPU is used: %.80s", error)
            break
    try:
        return work(torch.device("cpu"), memory_mb or _CPU_MEMORY_MB)
    except FloatingPointError as error:
        raise PHNetError(f"The model cannot be used: {error}.") from error
    except RuntimeError as error:
        if "allocate memory" not in str(error) and "not enough memory" not in str(error):
            raise
        raise PHNetError("There is not enough memory for this scan and model.") from error
