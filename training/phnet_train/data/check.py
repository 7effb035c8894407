"""Reading the whole set before training: all its faults, and the facts that a plan needs."""

from __future__ import annotations

import json
import logging
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from phnet.errors import PHNetError
from phnet.inference.suitability import require_hounsfield_units, require_numbers, require_overlap
from phnet.schema import parse
from phnet.volume import NOWHERE, Float3, Volume
from phnet.volume.pieces import pieces_of
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case, Labelled, fingerprint
from phnet_train.data.channels import looks_like_ct, looks_like_labels
from phnet_train.data.dataset import Dataset
from phnet_train.data.faults import for_each

logger = logging.getLogger(__name__)

_SPECK_VOXELS = 4  # a slip of the brush, and no piece of an organ
_MOST_PIECES = 200


@dataclass(frozen=True)
class Contour:
    """An organ that was contoured in a case. Without pieces, it is absent."""

    organ: str
    volume_ml: float
    pieces_ml: tuple[float, ...]  # from the largest down
    to_the_right: float  # of the scan's middle, in its own widths


@dataclass(frozen=True)
class Facts:
    digest: str
    fingerprint: str
    spacing_mm: Float3
    extent_mm: Float3
    labelled_range: tuple[float, float] | None  # of the first channel's values within the organs
    contours: tuple[Contour, ...]
    overlaps: tuple[tuple[str, str], ...]


def check(dataset: Dataset, cache: Cache) -> dict[Case, Facts]:
    """Each training case's facts. Raises one error with every fault of the set."""

    def facts_of(case: Case) -> Facts:
        digest = dataset.digest([case])

        def write(path: Path) -> None:
            path.write_text(json.dumps(asdict(_facts(digest, dataset.read(case), dataset))))

        path = cache.entry(("facts", digest, dataset.channels), write)
        return parse(Facts, json.loads(path.read_bytes()), "facts")

    logger.info("Checking %d cases.", len(dataset.training.cases))
    return for_each(facts_of, dataset.training.cases, dataset.training.faults)


def _facts(digest: str, case: Labelled, dataset: Dataset) -> Facts:
    for kind, scan in zip(dataset.channels, (case.scan, *case.channels), strict=True):
        _check_scan(scan, kind, guessed=not dataset.declared.channels)
        require_overlap(scan, case.scan)
    if (
        not dataset.declared.channels
        and case.channels
        and any(map(looks_like_labels, (case.scan, *case.channels)))
    ):
        raise PHNetError("One of its scans looks like a label map. Move that file elsewhere.")
    grid, boxes = case.scan.grid, case.mask.boxes()
    contours, samples = [], [np.zeros(0)]
    for organ in (o for o in dataset.organs if o.name not in case.uncontoured):
        box = boxes.get(organ.label, NOWHERE)
        mask = case.mask.voxels[box] == organ.label
        sizes = np.sort(np.bincount(pieces_of(mask))[1:])[::-1]
        pieces = [*sizes[:1], *sizes[1:_MOST_PIECES][sizes[1:_MOST_PIECES] >= _SPECK_VOXELS]]
        volumes = tuple(float(size * grid.voxel_ml) for size in pieces)
        left, right = box[2].indices(grid.shape[2])[:2]
        offset = (left + right - grid.shape[2]) / 2 / (right - left) if volumes else 0
        contours.append(Contour(organ.name, float(sizes.sum() * grid.voxel_ml), volumes, offset))
        samples.append(case.scan.voxels[box][mask])
    values = np.concatenate(samples)
    values = values[np.isfinite(values)][:: values.size // 100_000 + 1]
    held = tuple(np.percentile(values, [0.5, 99.5]).tolist()) if values.size else None
    spacing, extent = tuple(grid.spacing_mm.tolist()), tuple(grid.extent_mm.tolist())
    return Facts(
        digest, fingerprint(case.scan), spacing, extent, held, tuple(contours), case.overlaps
    )


def _check_scan(scan: Volume, kind: str, guessed: bool) -> None:
    if kind == "CT":
        require_hounsfield_units(scan)
        return
    require_numbers(scan.voxels)
    if guessed and kind == "MR" and looks_like_ct(scan):
        raise PHNetError("The scan looks like a CT, and the set's first ones do not.")
