"""One click or stroke as a change to a mask, and what is promised of it whatever the method."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from phnet.correction import Click
from phnet.correction.corrector import bundled_corrector
from phnet.correction.view import Request, indices, voxels_at
from phnet.errors import PHNetError
from phnet.volume import Box, Grid, Region, Volume, box_around, box_over
from phnet.volume.resample import resample

# Gives a volume along the request's axes that is above 0 where the new clicks' word should hold.
Method = Callable[[Request], Volume]


@dataclass(frozen=True, eq=False)
class Edit:
    """An organ's new voxels in a box of the scan's array. Nothing outside the box changes."""

    box: Box
    mask: NDArray[np.bool_]


def edit_for(
    scan: Volume,
    mask: Volume,
    new: Sequence[Click],
    earlier: Sequence[Click] = (),
    locked: Volume | None = None,
    *,
    method: Method | None = None,
) -> Edit:
    """What a click, or the clicks of a stroke, make of an organ's mask.

    `mask` and `locked` are boolean, on any box of the scan's lattice. Adding only adds and removing
    only removes. A clicked voxel ends as the user said, unless it is to be added and `locked`. No
    voxel of an earlier click is changed against it, except by a new click on that voxel.
    """
    new, earlier = on_voxels(new, scan.grid), on_voxels(earlier, scan.grid)
    if not new:
        raise PHNetError("A correction needs at least one click.")
    touched: list[Edit] = []
    for _, run in groupby(new, key=lambda click: click.add):
        if touched:
            mask = applied(mask, scan.grid, touched[-1])
        clicks = list(run)
        request = Request(scan.upright(), mask.upright(), clicks, earlier)
        touched.append(_edit(scan.grid, mask, request, locked, method or bundled_corrector()))
        earlier = [*earlier, *clicks]
    if len(touched) == 1:
        return touched[0]
    box = box_over([edit.box for edit in touched])
    return Edit(box, part_of(applied(mask, scan.grid, touched[-1]), scan.grid, box))


def _edit(
    grid: Grid, mask: Volume, request: Request, locked: Volume | None, method: Method
) -> Edit:
    clicked = voxels_at(request.new, grid)
    box = tuple(map(slice, clicked.min(axis=0).tolist(), (clicked.max(axis=0) + 1).tolist()))
    before = part_of(mask, grid, box)
    if (before[tuple(voxels_at(request.new, grid.cropped(box)).T)] == request.add).all():
        return Edit(box, before)
    proposal = method(request)
    change = np.zeros_like(before)
    if core := box_around(proposal.voxels > 0, margin=1):
        box = box_over([box, grid.box_covering(proposal.grid.cropped(core))])
        change = np.zeros(grid.cropped(box).shape, bool)
        upright = Volume(change, grid.cropped(box).ijk_to_ras).upright()
        np.greater(resample(proposal, upright.grid).voxels, 0, out=upright.voxels)
    latest = {click.ras: click for click in request.earlier}.values()
    against = voxels_at([click for click in latest if click.add != request.add], grid)
    for voxels, changes in ((against, False), (clicked, True)):
        local = voxels - [part.start for part in box]
        change[tuple(local[((local >= 0) & (local < change.shape)).all(axis=1)].T)] = changes
    before = part_of(mask, grid, box)
    if not request.add:
        return Edit(box, before & ~change)
    if locked is not None:
        change &= ~part_of(locked, grid, box)
    return Edit(box, before | change)


def on_voxels(clicks: Sequence[Click], grid: Grid) -> list[Click]:
    """Clicks moved to the centres of their voxels. One that is outside the scan is an error."""
    with np.errstate(invalid="ignore"):
        places = indices(clicks, grid)
    for click, place in zip(clicks, places, strict=True):
        if not ((place >= -0.5) & (place <= np.subtract(grid.shape, 0.5))).all():
            raise PHNetError(
                f"The click at {','.join(f'{mm:g}' for mm in click.ras)} is outside the scan, "
                f"which spans {Region.around(grid)} mm."
            )
    return [
        click_at(voxel, grid, click.add)
        for click, voxel in zip(clicks, voxels_at(clicks, grid), strict=True)
    ]


def click_at(voxel: Sequence[int], grid: Grid, add: bool) -> Click:
    r, a, s, _ = (grid.index_to_ras @ (*voxel, 1)).tolist()
    return Click((r, a, s), add)


def part_of(mask: Volume, grid: Grid, box: Box) -> NDArray[np.bool_]:
    """A copy of what a mask, on any box of a grid's lattice, holds in another box of it."""
    target = grid.cropped(box)
    part = np.zeros(target.shape, bool)
    ours, theirs = Volume(part, target.ijk_to_ras).upright(), mask.upright()
    shared = ours.grid.box_covering(theirs.grid)
    if ours.voxels[shared].size:
        ours.voxels[shared] = theirs.voxels[theirs.grid.box_covering(ours.grid)]
    return part


def applied(mask: Volume, grid: Grid, edit: Edit) -> Volume:
    """A mask after an edit, on a box that holds both."""
    box = box_over([grid.box_covering(mask.grid), edit.box])
    voxels = part_of(mask, grid, box)
    inner = (slice(a.start - b.start, a.stop - b.start) for a, b in zip(edit.box, box, strict=True))
    voxels[tuple(inner)] = edit.mask
    return Volume(voxels, grid.cropped(box).ijk_to_ras)
