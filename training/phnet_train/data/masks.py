"""Reading a case's masks onto its upright scan."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.io import read_layers, read_volume
from phnet.organs import Organ, name_key
from phnet.volume import NOWHERE, Box, Segmentation, Volume, box_around
from phnet.volume.labels import values_in
from phnet_train.data.case import Case, Labelled, holds_segments, stem
from phnet_train.data.declared import Declared
from phnet_train.data.names import organ_name

Mask = NDArray[np.bool_]


def read_label_map(path: Path, scan: Volume, declared: Declared) -> Labelled:
    """It is complete, unless the data set declares partial labels."""
    voxels, ignored = _on_scan(path, scan), None
    if declared.ignore_label is not None:
        ignored = voxels == declared.ignore_label
        voxels = np.where(ignored, 0, voxels)
    values = values_in(voxels)
    if (undeclared := np.setdiff1d(values, [organ.label for organ in declared.organs])).size:
        raise PHNetError(f"{path} holds labels that name no organ: {undeclared[:10].tolist()}.")
    mask = Segmentation(voxels.astype(np.uint8, copy=False), scan.ijk_to_ras, declared.organs)
    lacking = (organ.name for organ in declared.organs if organ.label not in values)
    return Labelled(scan, (), mask, frozenset(lacking if declared.partial_labels else ()), ignored)


def read_named(case: Case, scan: Volume, organs: tuple[Organ, ...], declared: Declared) -> Labelled:
    """Masks of one name are joined. Where two organs overlap, the smaller mask wins."""
    by_key = {name_key(organ.name): organ for organ in organs}
    uncontoured, pieces, faults = {organ.name for organ in organs}, [], []

    def wanted(name: str) -> Organ | None:
        return by_key.get(name_key(organ_name(name, case, declared) or ""))

    for path in case.mask_paths:
        if not holds_segments(path) and not wanted(stem(path)):
            continue
        try:
            for name, box, mask in _masks_in(path, scan):
                if organ := wanted(name):
                    uncontoured.discard(organ.name)
                    pieces.append((organ, box, mask))
        except PHNetError as error:
            faults.append(str(error))
    if faults:
        raise PHNetError("\n".join(faults))
    result = Segmentation(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras, organs)
    return Labelled(scan, (), result, frozenset(uncontoured), None, _paint(pieces, result))


def _paint(pieces: list[tuple[Organ, Box, Mask]], on: Segmentation) -> tuple[tuple[str, str], ...]:
    names, overlaps = {organ.label: organ.name for organ in on.organs}, set()
    for organ, box, mask in sorted(pieces, key=lambda piece: -np.count_nonzero(piece[2])):
        beneath = values_in(on.voxels[box] * mask).tolist()
        overlaps |= {(organ.name, names[n]) for n in beneath if n != organ.label}
        np.copyto(on.voxels[box], np.uint8(organ.label), where=mask)
    return tuple(sorted(overlaps))


def _masks_in(path: Path, scan: Volume) -> Iterator[tuple[str, Box, Mask]]:
    if not holds_segments(path):
        voxels = _on_scan(path, scan)
        box = box_around(voxels) or NOWHERE
        if (values := values_in(voxels[box])).size > 1 or np.isnan(values).any():
            raise PHNetError(f"{path} must be one organ's mask, but holds {values[:4].tolist()}.")
        yield stem(path), box, voxels[box] != 0
        return
    for layer in read_layers(path, unique_names=False):
        try:
            layer = layer.on(scan.grid)
        except PHNetError as error:
            raise PHNetError(f"{path}: {error}") from error
        boxes = layer.boxes()
        for organ in layer.organs:
            box = boxes.get(organ.label, NOWHERE)
            yield organ.name, box, layer.voxels[box] == organ.label


def _on_scan(path: Path, scan: Volume) -> NDArray[np.generic]:
    mask = read_volume(path).upright()
    if not mask.grid.matches(scan.grid):
        sizes = ["x".join(map(str, volume.voxels.shape[::-1])) for volume in (mask, scan)]
        same_size = "" if sizes[0] != sizes[1] else ", with another origin, spacing or direction"
        raise PHNetError(f"{path}: the mask is {sizes[0]}, the scan {sizes[1]}{same_size}.")
    return mask.voxels
