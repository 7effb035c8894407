"""Correcting one organ of a segmentation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from phnet.correction import Click
from phnet.correction.edit import edit_for, on_voxels
from phnet.correction.view import voxels_at
from phnet.errors import PHNetError
from phnet.naming import find_organ
from phnet.organs import Organ
from phnet.volume import Segmentation, Volume
from phnet.volume.labels import mask_of


def correct(
    scan: Volume,
    segmentation: Segmentation,
    organ: str | Organ,
    add: Iterable[Sequence[float]] = (),
    remove: Iterable[Sequence[float]] = (),
) -> Segmentation:
    """A copy, on the scan's grid, with one organ corrected by clicks in RAS millimetres.

    `add` has places that belong to the organ, and `remove` places that do not. An `Organ` that the
    segmentation lacks is started from nothing. Other organs are kept, except that one on which an
    `add` click lies gives up the part that was meant, unless it is done or the user's own.
    """
    result = segmentation.on(scan.grid)
    if isinstance(organ, str):
        organ = find_organ(result.organs, organ)
    elif organ not in result.organs:
        if any(other.label == organ.label or other.name == organ.name for other in result.organs):
            raise PHNetError(f"The name {organ.name!r} or the label {organ.label} is taken.")
        result = replace(result, organs=(*result.organs, organ))
    adding, removing = (
        on_voxels([Click(_place(ras), kind) for ras in places], scan.grid)
        for places, kind in ((add, True), (remove, False))
    )
    if not adding and not removing:
        raise PHNetError("A correction needs at least one click.")
    if {click.ras for click in adding} & {click.ras for click in removing}:
        raise PHNetError("One voxel is both to be added and to be removed.")
    labels, clicks = result.voxels, adding + removing
    nothing = Volume(np.zeros((1, 1, 1), bool), scan.ijk_to_ras)
    for n, (click, voxel) in enumerate(zip(clicks, voxels_at(clicks, scan.grid), strict=True)):
        clicked = int(labels[tuple(voxel)])
        if click.add and clicked in (result.done | result.own) - {organ.label}:
            name = next(other.name for other in result.organs if other.label == clicked)
            raise PHNetError(
                f"A click lies in {name}, which is done or your own. Remove it there first."
            )
        known = clicks[:n] + [later for later in clicks[n:] if later.add != click.add]
        edit = edit_for(scan, mask_of(result, [organ.label]) or nothing, [click], known)
        part = labels[edit.box]
        part[part == organ.label] = 0
        part[edit.mask & ((part == 0) | (part == clicked))] = organ.label
    return replace(result, done=result.done - {organ.label})


def _place(ras: Sequence[float]) -> tuple[float, float, float]:
    try:
        r, a, s = np.asarray(ras, np.float64).reshape(3).tolist()
    except (TypeError, ValueError):
        raise PHNetError(f"A click is three numbers, R, A and S in mm, not {ras!r}.") from None
    return r, a, s
