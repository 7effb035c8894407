"""Scans as a network sees them: mapped from the cache, or resident on a GPU that has room."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from torch import Tensor

from phnet.inference.prepare import prepare
from phnet.model.description import Recipe
from phnet.volume import Grid, box_around
from phnet.volume.pieces import pieces_of
from phnet_train.batch import IGNORED
from phnet_train.data.case import Labelled

PLACES = 256  # kept of each organ, for patches to be centred on


@dataclass(frozen=True)
class TrainingScan:
    """The arrays are `voxels`, `classes` and `places`; see `write_prepared`."""

    path: Path
    grid: Grid
    classes_grid: Grid
    present: tuple[int, ...]  # the classes that it holds
    uncontoured: tuple[int, ...]
    resident: dict[str, Tensor] | None = None

    @classmethod
    def at(cls, path: Path) -> TrainingScan:
        with safe_open(path, "pt") as file:
            grids, present, uncontoured = json.loads(file.metadata()["scan"])
        grid, classes_grid = (Grid(tuple(shape), np.array(matrix)) for shape, matrix in grids)
        return cls(path, grid, classes_grid, tuple(present), tuple(uncontoured))

    @contextmanager
    def opened(self) -> Iterator[Callable[[str], Any]]:
        """Gives an array by its name. Only what is sliced is read, and none stays mapped."""
        if self.resident:
            yield self.resident.__getitem__
            return
        with safe_open(self.path, "pt") as file:
            yield file.get_slice


def placed(
    scans: list[TrainingScan], device: torch.device, room_bytes: float
) -> list[TrainingScan]:
    """The scans, with as many as fit in `room_bytes` moved to the device."""
    ends = np.cumsum([scan.path.stat().st_size for scan in scans])
    return [
        replace(scan, resident=safetensors.torch.load_file(scan.path, str(device)))
        if end <= room_bytes
        else scan
        for scan, end in zip(scans, ends, strict=True)
    ]


def write_prepared(case: Labelled, recipe: Recipe, path: Path) -> None:
    """The classes keep the mask's own grid, so that a patch's labels are interpolated only once."""
    prepared, organs = prepare(case.scan, recipe, case.channels), case.mask.organs
    held = case.mask.voxels if case.ignored is None else case.mask.voxels | case.ignored
    box = box_around(held) or (slice(1),) * 3
    as_classes = {organ.label: replace(organ, label=n) for n, organ in enumerate(organs, 1)}
    mask = case.mask.cropped(box).relabelled(as_classes)
    classes = np.ascontiguousarray(mask.voxels)
    boxes = mask.boxes()
    to_scan, places = mask.grid.index_to(prepared.grid), np.zeros((len(organs) + 1, PLACES, 3))
    for n, found in boxes.items():
        indices = _spread(classes[found] == n) + [side.start for side in found]
        places[n] = indices @ to_scan[:3, :3].T + to_scan[:3, 3]
    if case.ignored is not None:
        classes[case.ignored[box]] = IGNORED
    tensors = {
        "voxels": torch.from_numpy(prepared.voxels).half().contiguous(),
        "classes": torch.from_numpy(classes[None]),
        "places": torch.from_numpy(places).float(),
    }
    grids = [(grid.shape, grid.ijk_to_ras.tolist()) for grid in (prepared.grid, mask.grid)]
    uncontoured = [n for n, organ in enumerate(organs, 1) if organ.name in case.uncontoured]
    about = json.dumps([grids, list(boxes), uncontoured])
    path.write_bytes(safetensors.torch.save(tensors, {"scan": about}))


def _spread(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Some of a mask's voxels. A piece's share goes by its width, so small lesions get theirs."""
    pieces = pieces_of(mask)
    weights = np.cumsum(np.bincount(pieces)[pieces] ** (-2 / 3))
    chosen = np.searchsorted(weights, (np.arange(PLACES) + 0.5) / PLACES * weights[-1])
    return np.column_stack(np.unravel_index(np.flatnonzero(mask)[chosen], mask.shape))
