"""The whole way from a scan to its organs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from phnet.errors import ChannelError, PHNetError
from phnet.inference.decision import Decision, decide
from phnet.inference.device import choose_device
from phnet.inference.ensemble import Votes, check_members
from phnet.inference.prepare import Prepared, prepare
from phnet.inference.restore import restore
from phnet.inference.run import run_model
from phnet.inference.tiling import Progress
from phnet.model.file import Model
from phnet.volume import Segmentation, Volume

logger = logging.getLogger(__name__)

_CPU_MEMORY_MB = 700  # keeps the whole process, on a usual CT, under 1.25 GB
_GPU_MEMORY_MB = 4000


def segment(
    scan: Volume,
    model: Model | Sequence[Model],
    *,
    channels: Sequence[Volume] = (),
    device: str = "auto",
    memory_mb: float | None = None,
    progress: Progress = lambda done: None,
) -> Segmentation:
    """Find a model's organs in a scan, and return them as labels on the scan's own grid.

    Several models make an ensemble, with the first one's labels. `device` is auto, cpu, cuda or
    mps. A scan whose one pass through a network would take more than `memory_mb` is run in slabs.
    `progress` is called with the share that is done, up to 1.
    """
    models = [model] if isinstance(model, Model) else list(model)
    check_members([member.description for member in models], len(channels))
    chosen = choose_device(device)
    try:
        by_recipe = {r: prepare(scan, r, channels) for r in {m.stage.recipe for m in models}}
    except ChannelError as error:
        raise ChannelError(f"{error} {models[0].description.wants}") from error
    members = [(member, by_recipe[member.stage.recipe]) for member in models]
    finest = min((prepared for _, prepared in members), key=lambda p: p.volume.grid.voxel_ml)
    progress(0.15)

    @torch.inference_mode()
    def decide_on(device: torch.device, memory_mb: float) -> Decision:
        def runs(n: int, member: Model, prepared: Prepared) -> Iterator[Tensor]:
            def report(done: float) -> None:
                progress(0.15 + 0.7 * (n + done) / len(members))

            return run_model(member, prepared, device, memory_mb, report)

        grid = finest.volume.grid
        if len(members) == 1:
            return decide(runs(0, *members[0]), grid.shape)
        votes = Votes(models[0].description, grid)
        for n, (member, prepared) in enumerate(members):
            votes.add(member.description, runs(n, member, prepared), prepared.volume.grid)
        return decide(votes.scores(), grid.shape)

    decision = _with_cpu_in_reserve(decide_on, chosen, memory_mb)
    result = restore(decision, finest, scan, models[0].description.organs)
    progress(1)
    return result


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
