"""What a click does to a segment, and to the neighbours that it takes from."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from phnet.correction import Click
from phnet.correction.edit import edit_for
from phnet.errors import PHNetError
from phnet.volume import Grid, Volume, box_around
from phnet.volume.labels import mask_of
from phnet.volume.lattices import moved_to, part_on
from phnet.worker.segments import Segment, index_in


def changes_for(
    scan: Volume,
    target: Segment,
    others: Sequence[Segment],
    layers: Sequence[Volume],
    new: Sequence[Click],
) -> tuple[dict[str, Volume], list[Click]]:
    """Each changed segment's gains as 1 and losses as -1, and the target's clicks that now hold.

    `scan` lies on the target's lattice, and each change on its own segment's.
    """
    grid, locked = scan.grid, [other for other in others if other.locked]
    new = _permitted(new, target, locked, layers)
    taken = {index_in(grid, click) for click in new} | {None}

    def standing(segment: Segment) -> list[Click]:
        """Its clicks that neither an edit since, nor the new clicks, have overruled."""
        held = (c for c in segment.clicks if segment.holds(c, layers) == c.add)
        return [click for click in held if index_in(grid, click) not in taken]

    own = standing(target)
    theirs = [
        Click(click.ras, add=False)
        for other in others
        for click in standing(other)
        if click.add and not target.holds(click, layers)
    ]
    mask = _union([target], layers, grid)
    barred = _union(locked, layers, grid) if any(click.add for click in new) else None
    edit = edit_for(scan, mask, new, [*theirs, *own], barred)
    before = moved_to(mask, grid.cropped(edit.box))
    change = _trimmed(edit.mask.astype(np.int8) - before.voxels, before.grid)
    changes = {target.id: change} if change else {}
    if change and (gain := _trimmed(change.voxels > 0, change.grid)):
        for other in others:
            if not other.locked and (loss := _loss(other, gain, layers)):
                changes[other.id] = loss
    return changes, [*own, *new]


def _permitted(
    new: Sequence[Click], target: Segment, locked: Sequence[Segment], layers: Sequence[Volume]
) -> list[Click]:
    """A stroke may cross a locked segment. If nothing else is left of it, say why."""

    def owner(click: Click) -> Segment | None:
        wanted = click.add and not target.holds(click, layers)
        return next((other for other in locked if wanted and other.holds(click, layers)), None)

    if permitted := [click for click in new if not owner(click)]:
        return permitted
    other = next(filter(None, map(owner, new)))
    if other.own:
        raise PHNetError(f"That place is in your own segment {other.name}. Remove it there first.")
    raise PHNetError(f"That place is in {other.name}, which is done. Untick Done to take from it.")


def _union(segments: Sequence[Segment], layers: Sequence[Volume], grid: Grid) -> Volume:
    """The segments' voxels on a box of the grid."""
    values = ([one.value for one in segments if one.layer == n] for n in range(len(layers)))
    masks = filter(None, map(mask_of, layers, values))
    parts = [(grid.box_covering(m.grid), part) for m in masks if (part := part_on(m, grid))]
    if len(parts) == 1:
        return parts[0][1]
    union = Volume(np.zeros(grid.shape if parts else (1, 1, 1), bool), grid.ijk_to_ras)
    for box, part in parts:
        union.voxels[box] |= part.voxels
    return union


def _loss(segment: Segment, gain: Volume, layers: Sequence[Volume]) -> Volume | None:
    if segment.layer is None or not (part := part_on(gain, layers[segment.layer].grid)):
        return None
    layer = layers[segment.layer]
    lost = part.voxels & (layer.voxels[layer.grid.box_covering(gain.grid)] == segment.value)
    return _trimmed(-lost.astype(np.int8), part.grid)


def _trimmed(voxels: np.ndarray, grid: Grid) -> Volume | None:
    box = box_around(voxels)
    return Volume(voxels, grid.ijk_to_ras).cropped(box) if box else None
