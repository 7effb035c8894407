"""The papers' pictures, for a user's own model and scan."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps

from phnet.errors import PHNetError
from phnet.inference.device import choose_device
from phnet.inference.pipeline import segment
from phnet.inference.prepare import prepare
from phnet.inference.run import folded
from phnet.inference.tiling import in_tiles
from phnet.model.file import Model
from phnet.networks.eptnet import EPTNet
from phnet.pictures.planes import LegendEntry, Panel, write_planes
from phnet.volume import Segmentation, Volume, box_around
from phnet.volume.resample import lattice, sample_nearest

_REFERENCE_COLOUR = (255, 50, 50)
_MODEL_COLOURS = (70, 150, 255), (70, 220, 90), (255, 220, 60), (240, 120, 255), (70, 230, 230)
_MARGIN_MM = 15


@torch.inference_mode()
def priority_map(scan: Volume, model: Model, device: torch.device) -> Volume:
    """WA's weights at the end of EWG, on the network's own grid."""
    network, window = folded(model.network).to(device).channels_last(), model.stage.window
    if not (isinstance(network, EPTNet) and network.ewg and window):
        raise PHNetError("Only an EPT-Net with edge guidance has a priority map.")
    volume = prepare(scan, model.stage.recipe).volume
    image = torch.from_numpy(volume.voxels).to(device)
    runs = in_tiles(network.priority_map, image, window, lambda done: None)
    return Volume(torch.cat([run[0].cpu() for run in runs]).numpy(), volume.ijk_to_ras)


def write_priority(scan: Volume, model: Model, path: Path, device: str) -> None:
    """The priority map, with the model's own outlines to judge it by."""
    priority = priority_map(scan, model, choose_device(device))
    organs = _on_grid_of(priority, segment(scan, model, device=device))
    low, high = np.percentile(priority.voxels, [1, 99.8])
    heat = colormaps["inferno"]

    def paint(panel: Panel) -> None:
        shares = np.interp(panel.enlarged(panel.cut(priority)), (low, high), (0, 1))
        panel.pixels[:] = heat(shares, bytes=True)[..., :3]
        for organ in organs.organs:
            panel.outline(panel.cut(organs) == organ.label, _MODEL_COLOURS[4], pixels=1)

    legend = [
        LegendEntry(f"low priority ({low:.2f})", (0, 0, 4)),
        LegendEntry(f"high priority ({high:.2f})", (252, 255, 164)),
        LegendEntry("the model's organs", _MODEL_COLOURS[4]),
    ]
    write_planes(priority, organs, paint, legend, path)


def write_outlines(
    scan: Volume, reference: Segmentation, models: Mapping[str, Model], path: Path, device: str
) -> None:
    """Each model's outlines of the reference's organs, over its own. The scan must be upright."""
    if len(models) > len(_MODEL_COLOURS):
        raise PHNetError(
            f"One picture tells {len(_MODEL_COLOURS)} models apart, not {len(models)}."
        )
    results = [reference, *(segment(scan, model, device=device) for model in models.values())]
    colours = (_REFERENCE_COLOUR, *_MODEL_COLOURS)[: len(results)]
    margin = round(_MARGIN_MM / scan.grid.spacing_mm.mean())
    box = box_around(reference.voxels, margin) or (slice(None),) * 3
    wanted = {organ.name for organ in reference.organs}

    def paint(panel: Panel) -> None:
        for result, colour in zip(results, colours, strict=True):
            labels = panel.cut(result.cropped(box))
            for organ in (organ for organ in result.organs if organ.name in wanted):
                panel.outline(labels == organ.label, colour, 3 if result is reference else 1)

    legend = [LegendEntry(*entry) for entry in zip(["reference", *models], colours, strict=True)]
    write_planes(scan.cropped(box), reference.cropped(box), paint, legend, path)


def _on_grid_of(volume: Volume, labels: Segmentation) -> Segmentation:
    places = lattice(volume.grid.shape, volume.grid.index_to(labels.grid), torch.device("cpu"))
    voxels = sample_nearest(torch.from_numpy(labels.voxels), places).numpy()
    return Segmentation(voxels, volume.ijk_to_ras, labels.organs)
