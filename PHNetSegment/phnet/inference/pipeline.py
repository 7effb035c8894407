"""The whole way from a scan to its organs."""

from __future__ import annotations

from collections.abc import Callable

from phnet.inference.device import choose_device
from phnet.inference.prepare import prepare
from phnet.inference.restore import restore
from phnet.inference.run import run_network
from phnet.model.file import Model
from phnet.volume import Segmentation, Volume


def segment(
    scan: Volume,
    model: Model,
    *,
    device: str = "auto",
    memory_mb: float | None = None,
    progress: Callable[[float], object] = lambda done: None,
) -> Segmentation:
    """Find a model's organs in a scan, and return them as labels on the scan's own grid.

    `device` is auto, cpu, cuda or mps. A scan whose one pass through the network would take more
    than `memory_mb` is run in slabs. `progress` is called with the share that is done, up to 1.
    """
    chosen = choose_device(device)
    (stage,) = model.description.stages
    prepared = prepare(scan, stage.recipe)
    progress(0.15)
    decision = run_network(
        model.networks[0], prepared.volume, chosen, memory_mb, lambda n: progress(0.15 + 0.7 * n)
    )
    result = restore(decision, prepared, scan, model.description.organs)
    progress(1)
    return result
