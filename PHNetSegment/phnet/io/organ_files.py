"""A folder with a NIfTI mask for each organ. One that was not found gets an empty mask."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from phnet.io import nifti
from phnet.io.export import Export, distinct
from phnet.volume import Volume


def write(export: Export, folder: Path) -> None:
    organs = [(layer, organ) for layer in export.layers for organ in layer.organs]
    safe = (file_stem(organ.name) for _, organ in organs)
    boxes = {layer: layer.boxes() for layer in export.layers}
    folder.mkdir()
    for (layer, organ), name in zip(organs, distinct(safe, 60), strict=True):
        mask = Volume(np.zeros(layer.voxels.shape, np.uint8), layer.ijk_to_ras)
        if box := boxes[layer].get(organ.label):
            mask.voxels[box] = layer.voxels[box] == organ.label
        nifti.write_volume(mask, folder / f"{name}.nii.gz")


def file_stem(name: str) -> str:
    return re.sub(r'[<>:"/\\|?*]|^\.', "_", name)[:60]
