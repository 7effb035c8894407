"""Each organ's volume, intensity and extent."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np

from phnet.files import writing
from phnet.tables import Cell, write_csv
from phnet.volume import Segmentation, Volume
from phnet.volume.stack import Evened


@dataclass(frozen=True)
class Measurement:
    """`cut` is an organ that the scan's edge or a region cuts, so its volume is only a part's."""

    organ: str
    status: Literal["whole", "cut", "not found"]
    volume_ml: float = 0
    mean_hu: float | None = None  # in the scan's own units, if it is no CT
    width_mm: float | None = None  # from left to right
    depth_mm: float | None = None  # from front to back
    height_mm: float | None = None


def measure(scan: Volume, result: Segmentation) -> list[Measurement]:
    """One row for each organ that was looked for."""
    result.grid.check_matches(scan.grid)
    boxes = result.boxes()
    weights = scan.slice_weights() if isinstance(scan, Evened) else np.ones(len(scan.voxels))
    rows = []
    for organ in result.organs:
        if (box := boxes.get(organ.label)) is None:
            rows.append(Measurement(organ.name, "not found"))
            continue
        mask = result.voxels[box] == organ.label
        cut = organ.label in result.cut or any(
            s.start == 0 or s.stop == n for s, n in zip(box, result.grid.shape, strict=True)
        )
        values = scan.voxels[box][mask]
        known = values[np.isfinite(values)]
        mean = float(known.mean(dtype=np.float64)) if known.size else None
        ml = float(weights[box[0]] @ [np.count_nonzero(s) for s in mask]) * result.grid.voxel_ml
        rows.append(
            Measurement(organ.name, "cut" if cut else "whole", ml, mean, *_extent_mm(mask, result))
        )
    return rows


def _extent_mm(mask: np.ndarray, result: Segmentation) -> list[float]:
    """Along the patient's own axes. The extremes are among the ends of the rows."""
    k, j = np.nonzero(mask.any(axis=2))
    rows = mask[k, j]
    ends = rows.argmax(axis=1), mask.shape[2] - 1 - rows[:, ::-1].argmax(axis=1)
    axes = result.grid.index_to_ras[:3, :3]
    places = np.vstack([np.column_stack([k, j, i]) for i in ends]) @ axes.T
    return (np.ptp(places, axis=0) + np.abs(axes).sum(axis=1)).tolist()


def write_measurements(by_scan: Mapping[str, Iterable[Measurement]], path: Path) -> None:
    """One table for any number of scans, as CSV or JSON."""
    pairs = [(scan, row) for scan, rows in by_scan.items() for row in rows]
    if path.suffix.lower() == ".json":
        with writing(path) as draft:
            draft.write_text(json.dumps([{"scan": s} | asdict(row) for s, row in pairs], indent=2))
    else:
        header: Sequence[Cell] = ["scan", *(field.name for field in fields(Measurement))]
        write_csv(path, [header, *([scan, *astuple(row)] for scan, row in pairs)])
