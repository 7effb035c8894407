"""The papers' pictures, for a user's own model and scan."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image

from phnet.errors import PHNetError
from phnet.files import writing
from phnet.inference.device import choose_device
from phnet.inference.pipeline import segment
from phnet.inference.prepare import prepare
from phnet.inference.run import folded
from phnet.inference.tiling import in_tiles
from phnet.model.file import Model
from phnet.networks.eptnet import EPTNet
from phnet.pictures.planes import LegendEntry, Panel, draw_planes, write_planes
from phnet.volume import Segmentation, Volume, box_around
from phnet.volume.lattices import moved_to

_REFERENCE_COLOUR = (255, 50, 50)
_MODEL_COLOURS = (70, 150, 255), (70, 220, 90), (255, 220, 60), (240, 120, 255), (70, 230, 230)
_MARGIN_MM = 15


@torch.inference_mode()
def priority_map(scan: Volume, model: Model, device: torch.device) -> Volume:
    """WA's weights at the end of EWG, on the network's own grid."""
    network, window = folded(model.network).to(device).channels_last(), model.stage.window
    if not (isinstance(network, EPTNet) and network.ewg and window):
        raise PHNetError("Only an EPT-Net with edge guidance has a priority map.")
    model.description.check_segments(further_channels=0)
    prepared = prepare(scan, model.stage.recipe)
    image = torch.from_numpy(prepared.voxels).to(device)
    runs = in_tiles(network.priority_map, image, window, lambda done: None)
    return Volume(torch.cat([run[0].cpu() for run in runs]).numpy(), prepared.grid.ijk_to_ras)


def write_priority(scan: Volume, model: Model, path: Path, device: str) -> None:
    """The priority map, with the model's own outlines to judge it by."""
    priority = priority_map(scan, model, choose_device(device))
    result = segment(scan, model, device=device)
    coarse = moved_to(result, priority.grid)
    organs = Segmentation(coarse.voxels, coarse.ijk_to_ras, result.organs)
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
    if len(models) > len(_MODEL_COLOURS):
        raise PHNetError(
            f"One picture tells {len(_MODEL_COLOURS)} models apart, not {len(models)}."
        )
    results = {name: segment(scan, model, device=device) for name, model in models.items()}
    with writing(path) as draft:
        draw_outlines(scan, reference, results).save(draft, "PNG")


def draw_outlines(
    scan: Volume, reference: Segmentation, results: Mapping[str, Segmentation]
) -> Image.Image:
    """Each result's outlines of the reference's organs, over its own. The scan must be upright."""
    wanted = {organ.name for organ in reference.organs}
    layers = [r.only(wanted & {o.name for o in r.organs}) for r in (reference, *results.values())]
    shown = next((layer for layer in layers if layer.voxels.any()), reference)
    box = box_around(shown.voxels, round(_MARGIN_MM / scan.grid.spacing_mm.mean()))
    box = box or (slice(None),) * 3
    colours = (_REFERENCE_COLOUR, *_MODEL_COLOURS)[: len(layers)]

    def paint(panel: Panel) -> None:
        for layer, colour in zip(layers, colours, strict=True):
            labels = panel.cut(layer.cropped(box))
            for organ in layer.organs:
                panel.outline(labels == organ.label, colour, 4 if layer is layers[0] else 2)

    legend = [LegendEntry(*entry) for entry in zip(["reference", *results], colours, strict=True)]
    return draw_planes(scan.cropped(box), shown.cropped(box), paint, legend)
