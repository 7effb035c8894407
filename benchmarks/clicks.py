"""A simulated user corrects a model's results with five clicks an organ, by each method.

Each click is on the deepest voxel of the largest connected error, missing or spilt. No organ is
locked, and all five clicks are made unless the mask is perfect. Dice is on the scan's own grid.
"""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median

import numpy as np

import phnet
from clicks_geodesic import propose
from costs import verdict
from phnet.correction import Click
from phnet.correction.corrector import Corrector, bundled_corrector
from phnet.correction.edit import Edit, applied, edit_for, part_of
from phnet.correction.view import voxels_at
from phnet.volume import Volume, box_around
from phnet_train.corrector import user

CLICKS = 5
BRUSH_RADII_MM = (3, 5, 7, 9, 11, 13, 16, 20)
NEVER_TRAINED_ON = "spleen"

Tool = Callable[[Volume, Volume, Sequence[Click], Sequence[Click]], Edit]


@dataclass(frozen=True)
class Task:
    organ: str
    scan: Volume
    mask: Volume
    truth: Volume


@dataclass(frozen=True)
class Outcome:
    organ: str
    dice: list[float]  # at the start, and after each click
    seconds: list[float]


def brush(
    radius_mm: float, scan: Volume, mask: Volume, new: Sequence[Click], _: Sequence[Click]
) -> Edit:
    """Paint or erase a sphere."""
    grid, (centre,) = scan.grid, voxels_at(new, scan.grid)
    reach = (radius_mm / grid.spacing_mm).astype(int)
    box = tuple(
        map(slice, np.maximum(centre - reach, 0), np.minimum(centre + reach + 1, grid.shape))
    )
    offsets = (np.moveaxis(np.mgrid[box], 0, -1) - centre) * grid.spacing_mm
    sphere = np.linalg.norm(offsets, axis=-1) <= radius_mm
    return Edit(box, np.where(sphere, new[0].add, part_of(mask, grid, box)))


def play(task: Task, tool: Tool) -> Outcome:
    grid, mask = task.scan.grid, task.mask
    truth_box = grid.box_covering(task.truth.grid)
    mask = applied(mask, grid, Edit(truth_box, part_of(mask, grid, truth_box)))
    earlier: list[Click] = []
    dice: list[float] = []
    seconds: list[float] = []
    while True:
        truth = part_of(task.truth, grid, grid.box_covering(mask.grid))
        overlap = int(np.count_nonzero(truth & mask.voxels))
        dice.append(200 * overlap / int(np.count_nonzero(truth) + np.count_nonzero(mask.voxels)))
        error = len(earlier) < CLICKS and user.largest_error(mask.voxels, truth, mask.grid)
        if not error:
            return Outcome(task.organ, dice, seconds)
        click = user.middle(error[0], user.depths(error[0]), error[1])
        started = time.perf_counter()
        edit = tool(task.scan, mask, [click], earlier)
        seconds.append(time.perf_counter() - started)
        mask, earlier = applied(mask, grid, edit), [*earlier, click]


def tasks_of(dataset: Path, model: str, cases: Sequence[str] | None) -> Iterator[Task]:
    """Every organ that a case holds. The held-out cases, unless training cases are named."""
    part, segmenter = "Tr" if cases else "Ts", phnet.load_model(model)
    for file in sorted((dataset / f"labels{part}").glob("[!.]*.nii.gz")):
        name = file.name.removesuffix(".nii.gz")
        if cases and name not in cases:
            continue
        images = dataset / f"images{part}"
        scan = phnet.read_volume(next(images.glob(f"{name}_0000.nii.gz"), images / file.name))
        truth, result = phnet.read_layers(file)[0].on(scan.grid), phnet.segment(scan, segmenter)
        for organ in result.organs:
            found, true = (Volume(s.voxels == organ.label, s.ijk_to_ras) for s in (result, truth))
            if box := box_around(true.voxels | found.voxels) if true.voxels.any() else None:
                found, true = (v.cropped(box) for v in (found, true))
                copies = (Volume(v.voxels.copy(), v.ijk_to_ras) for v in (found, true))
                yield Task(organ.name, scan, *copies)


def removed(outcomes: Sequence[Outcome]) -> float:
    """The share of the mean Dice error, 100 - Dice, that the clicks took away."""
    before, after = (fmean(100 - outcome.dice[n] for outcome in outcomes) for n in (0, -1))
    return 1 - after / before


def harmful(outcomes: Sequence[Outcome]) -> float:
    """The share of clicks that lost more than one point."""
    return float(np.mean(np.concatenate([np.diff(outcome.dice) for outcome in outcomes]) < -1))


def row(name: str, outcomes: Sequence[Outcome]) -> str:
    dice = (fmean(o.dice[min(n, len(o.dice) - 1)] for o in outcomes) for n in (0, 1, 3, CLICKS))
    seconds = median(one for outcome in outcomes for one in outcome.seconds)
    cells = [name, *(f"{one:.1f}" for one in dice), f"{removed(outcomes):.1%}"]
    return f"| {' | '.join(cells)} | {harmful(outcomes):.1%} | {seconds:.2f} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="in nnU-Net's or the Decathlon's layout")
    parser.add_argument("--model", default="abdomen", help="whose results are corrected")
    parser.add_argument("--corrector", help="a file, in place of the bundled one")
    parser.add_argument("--cases", nargs="+", help="training cases, for choosing settings")
    arguments = parser.parse_args()
    network = (
        Corrector(phnet.load_model(arguments.corrector))
        if arguments.corrector
        else bundled_corrector()
    )
    tools: dict[str, Tool] = {
        "network": partial(edit_for, method=network),
        "geodesic": partial(edit_for, method=propose),
    }
    brushes = {f"brush of radius {mm} mm": partial(brush, mm) for mm in BRUSH_RADII_MM}
    tasks = list(tasks_of(arguments.dataset, arguments.model, arguments.cases))
    results = {name: [play(t, tool) for t in tasks] for name, tool in (tools | brushes).items()}

    print("| | Dice | 1 click | 3 | 5 | Error removed | Clicks that lose over 1 | Seconds |")
    print("| --- " * 8 + "|")
    for name, outcomes in results.items():
        print(row(name, outcomes))
    targets = {}
    organs = list(dict.fromkeys(task.organ for task in tasks))
    for organ in (None, *organs):
        of = {n: [o for o in all_ if organ in (None, o.organ)] for n, all_ in results.items()}
        best = max(brushes, key=lambda name: removed(of[name]))
        for name in ("network", "geodesic", best) if organ else ():
            print(row(f"{organ}: {name}", of[name]))
        if organ is None:
            share = removed(of["network"])
            targets = {
                "half of the error is removed": share >= 0.5,
                f"twice as much as by the {best}": share >= 2 * removed(of[best]),
                "under 5% of clicks lose over a point": harmful(of["network"]) < 0.05,
            }
    print(f"\nThe network never trained on the {NEVER_TRAINED_ON}.")
    return verdict(targets)


if __name__ == "__main__":
    sys.exit(main())
