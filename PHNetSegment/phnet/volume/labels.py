"""Where labels are. The search goes a slice at a time, so it needs no array of a scan's size."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from phnet.volume.grid import Box, box_around
from phnet.volume.volume import Volume

_SLICES_AT_ONCE = 4


def mask_of(layer: Volume, values: Sequence[int], margin: int = 0) -> Volume | None:
    """A layer's voxels that have these values, in their box with a margin, or None if none has."""

    def among(labels: NDArray[Any]) -> NDArray[np.bool_]:
        return reduce(np.logical_or, (labels == value for value in values))

    held, shadow = [], np.zeros((1, *layer.voxels.shape[1:]), bool)
    for k, plane in enumerate(layer.voxels if values else ()):
        if (found := among(plane)).any():
            held.append(k)
            shadow |= found
    if (box := box_around(shadow, margin)) is None:
        return None
    part = layer.cropped((slice(max(held[0] - margin, 0), held[-1] + 1 + margin), *box[1:]))
    return Volume(among(part.voxels), part.ijk_to_ras)


def values_in(voxels: NDArray[Any]) -> NDArray[Any]:
    """The values other than 0, in order."""
    found = (np.unique(ends) for *_, ends in _ends_of_runs(voxels))
    values = np.unique(np.concatenate([np.zeros(1, voxels.dtype), *found]))
    return values[values != 0]


def boxes_of(labels: NDArray[np.uint8]) -> dict[int, Box]:
    """The smallest box around each label other than 0."""
    low, high = np.full((3, 256), max(labels.shape)), np.full((3, 256), -1)
    for *indices, values in _ends_of_runs(labels):
        for axis, along in enumerate(indices):
            np.minimum.at(low[axis], values, along)
            np.maximum.at(high[axis], values, along)
    starts, stops = low.T.tolist(), (high.T + 1).tolist()
    return {n: tuple(map(slice, starts[n], stops[n])) for n in range(1, 256) if stops[n][0]}


def _ends_of_runs(voxels: NDArray[Any]) -> Iterator[tuple[NDArray[Any], ...]]:
    """The k, j, i and value of both ends of each row's runs of one value, but for some of 0.

    They say as much of where a label is as all its voxels do, and are far fewer.
    """
    if (box := box_around(voxels)) is None:
        return
    part, (k, j, i) = voxels[box], (side.start for side in box)
    for start in range(0, len(part), _SLICES_AT_ONCE):
        some = np.ascontiguousarray(part[start : start + _SLICES_AT_ONCE])
        flat, is_end = some.ravel(), np.zeros(some.shape, bool)
        is_end.ravel()[1:] = steps = flat[1:] != flat[:-1]
        is_end.ravel()[:-1] |= steps
        is_end[..., [0, -1]] = some[..., [0, -1]] != 0
        ends = np.flatnonzero(is_end)
        slices, rows, columns = np.unravel_index(ends, some.shape)
        yield slices + k + start, rows + j, columns + i, flat[ends]
