"""Reading the whole set before training: all its faults, and the facts that a plan needs."""

from __future__ import annotations

import json
import logging
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from scipy import ndimage

from phnet.errors import PHNetError
from phnet.inference.suitability import require_hounsfield_units, require_numbers, require_overlap
from phnet.schema import parse
from phnet.volume import Float3, Volume
from phnet_train.data.cache import Cache
from phnet_train.data.case import Case, Labelled, fingerprint, refuse
from phnet_train.data.channels import looks_like_ct, looks_like_labels
from phnet_train.data.dataset import Dataset
from phnet_train.tables import aligned

logger = logging.getLogger(__name__)

T = TypeVar("T")
_READERS = 4  # at most, since each holds a whole scan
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


def for_each(
    work: Callable[[Case], T], cases: Sequence[Case], known_faults: Sequence[str] = ()
) -> dict[Case, T]:
    """Work on several cases at a time, and raise all their faults together."""

    def attempt(case: Case) -> T | PHNetError:
        try:
            return work(case)
        except PHNetError as error:
            return error

    results, faults = {}, list(known_faults)
    pool = ThreadPoolExecutor(min(torch.get_num_threads(), _READERS))
    try:
        for case, result in zip(cases, pool.map(attempt, cases), strict=True):
            if not isinstance(result, PHNetError):
                results[case] = result
            elif isinstance(result.__cause__, OSError) and str(result).startswith("Cannot write"):
                raise result  # a full disk is no fault of this case's, nor of the next
            else:
                lines = (f"{case.name}: {line}" for line in str(result).splitlines())
                faults += [line for line in lines if line not in known_faults]
    finally:
        pool.shutdown(cancel_futures=True)
    refuse(faults)
    return results


def summary(dataset: Dataset, facts: Sequence[Facts]) -> str:
    """In how many cases each organ is present, absent and not contoured, and what overlaps."""
    rows = [["organ", "label", "present", "absent", "not contoured", "pieces", "median mL"]]
    for organ in dataset.organs:
        contours = [c for case in facts for c in case.contours if c.organ == organ.name]
        volumes = [contour.volume_ml for contour in contours if contour.volume_ml]
        counts = len(volumes), len(contours) - len(volumes), len(facts) - len(contours)
        pieces = sum(len(contour.pieces_ml) for contour in contours)
        median = f"{np.median(volumes):.1f}" if volumes else "-"
        rows.append([organ.name, *map(str, (organ.label, *counts, pieces)), median])
    overlaps = Counter(pair for case in facts for pair in case.overlaps).most_common()
    lines = [
        f"{small} overlaps {large} in {count} cases, and gets those voxels as the smaller."
        for (small, large), count in overlaps
    ]
    patients = len({case.group for case in dataset.training.cases})
    sizes = (
        f"{len(facts)} cases of {patients} patients, and {len(dataset.held_out.cases)} held out."
    )
    return "\n".join([f"{sizes} Channels: {', '.join(dataset.channels)}.", aligned(rows), *lines])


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
    grid, boxes = case.scan.grid, ndimage.find_objects(case.mask.voxels, 255)
    contours, samples = [], [np.zeros(0)]
    for organ in (o for o in dataset.organs if o.name not in case.uncontoured):
        box = boxes[organ.label - 1] or (slice(0),) * 3
        mask = case.mask.voxels[box] == organ.label
        sizes = np.sort(np.bincount(ndimage.label(mask, np.ones((3, 3, 3)))[0][mask])[1:])[::-1]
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
    require_numbers(scan.voxels[np.isfinite(scan.voxels)])
    if guessed and kind == "MR" and looks_like_ct(scan):
        raise PHNetError("The scan looks like a CT, and the set's first ones do not.")
