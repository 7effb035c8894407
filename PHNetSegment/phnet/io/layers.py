"""Reading a segmentation: Slicer's own file, or a plain label map."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phnet.io import READERS, file_ending
from phnet.io.export import distinct
from phnet.naming import organ_name
from phnet.organs import CUT_TAG, MODEL_TAG, Organ, organ_named
from phnet.volume import Segmentation, Volume, box_around
from phnet.volume.labels import values_in

_LONGEST_NAME = 1000


def read(path: Path, unique_names: bool) -> tuple[Segmentation, ...]:
    layers = _layers(path)
    if not unique_names:
        return layers
    names = distinct((organ.name for layer in layers for organ in layer.organs), _LONGEST_NAME)
    return tuple(
        replace(layer, organs=tuple(replace(organ, name=next(names)) for organ in layer.organs))
        for layer in layers
    )


def _layers(path: Path) -> tuple[Segmentation, ...]:
    if (ending := file_ending(path)) is None:
        raise ValueError(f"a mask's name must end in one of .seg.nrrd, {', '.join(READERS)}")
    if READERS[ending] == "nifti":
        from phnet.io import nifti

        return (_label_map(nifti.read(path), nifti.read_names(path)),)
    from phnet.io import itk, seg_nrrd

    volumes, fields = itk.read_components(path)
    segments = list(seg_nrrd.segments_in(fields))
    if not segments:
        if len(volumes) > 1:
            raise ValueError(f"it has {len(volumes)} values a voxel, and names no segments")
        return (_label_map(volumes[0], {}),)
    layers = []
    for number in sorted({number for number, _, _ in segments}):
        held = [(organ, tags) for n, organ, tags in segments if n == number]
        done = (o.label for o, tags in held if tags.get(seg_nrrd.STATUS_TAG) == seg_nrrd.DONE)
        own = (organ.label for organ, tags in held if MODEL_TAG not in tags)
        cut = frozenset(organ.label for organ, tags in held if CUT_TAG in tags)
        layer = _layer(volumes, number, tuple(organ for organ, _ in held))
        layers.append(replace(layer, cut=cut, done=frozenset(done), own=frozenset(own)))
    return tuple(layers)


def _label_map(volume: Volume, names: Mapping[int, str]) -> Segmentation:
    labels = _as_labels(volume.voxels)
    found = values_in(labels)
    used = (n for n in range(1, 256) if n in names or n in found)
    organs = tuple(organ_named(organ_name(names.get(n, ""), n), n) for n in used)
    return Segmentation(labels, volume.ijk_to_ras, organs)


def _layer(volumes: list[Volume], number: int, organs: tuple[Organ, ...]) -> Segmentation:
    """As in Slicer, a value that no segment claims is background."""
    if not 0 <= number < len(volumes):
        if volumes[0].voxels.size > 1:  # one voxel stands for any number of empty layers
            raise ValueError(f"it has no layer {number}, in which {organs[0].name!r} should be")
        number = 0
    layer = Segmentation(_as_labels(volumes[number].voxels), volumes[0].ijk_to_ras, organs)
    claimed = {organ.label: organ for organ in organs}
    is_clean = len(claimed) == len(organs) and claimed.keys() >= set(values_in(layer.voxels))
    return layer if is_clean and len(volumes) == 1 else layer.relabelled(claimed)


def _as_labels(voxels: NDArray[Any]) -> NDArray[np.uint8]:
    if voxels.dtype == np.uint8:
        return voxels
    labels = np.zeros(voxels.shape, np.uint8)
    if box := box_around(voxels):
        values = voxels[box]
        low, high = values.min(), values.max()
        if not 0 <= low <= high <= 255:
            raise ValueError(f"its values run from {low:g} to {high:g}, and labels from 0 to 255")
        labels[box] = values.round() if values.dtype.kind == "f" else values
        if values.dtype.kind == "f" and np.abs(values - labels[box]).max() > 0.01:
            raise ValueError("it holds fractions, and labels are whole numbers")
    return labels
