"""Mean Dice on altered copies of a CT data set's held-out scans, as another hospital's might be.

Exits with 1 if any alteration costs more than 3 points.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.spatial.transform import Rotation

import phnet
from costs import verdict
from phnet.volume import Grid, Segmentation, Volume
from phnet.volume.lattices import moved_to
from phnet.volume.resample import resample, rotate
from phnet_train.data.dataset import open_dataset
from phnet_train.metrics import compare

Pair = tuple[Volume, Segmentation]
MOST_LOST = 3
_UNENHANCED_HU = 40


def thicker(scan: Volume, mask: Segmentation) -> Pair:
    odd = slice(1 - len(scan.voxels) % 2, None), slice(None), slice(None)
    scan, mask = scan.cropped(odd), mask.cropped(odd)  # so that new slices are centred on old ones
    gap, *pixel = scan.grid.spacing_mm
    grid = scan.grid.respaced((min(2 * gap, 7.5), *pixel))
    return resample(scan, grid), _nearest(mask, grid)


def noisy(scan: Volume, mask: Segmentation) -> Pair:
    """What was clipped to the floor stays there, as air would."""
    noise = 40 * np.random.default_rng(0).standard_normal(scan.voxels.shape, np.float32)
    return Volume(scan.voxels + noise * (scan.voxels > scan.voxels.min()), scan.ijk_to_ras), mask


def weaker(scan: Volume, mask: Segmentation) -> Pair:
    voxels = np.minimum(scan.voxels, (scan.voxels + _UNENHANCED_HU) // 2)
    return Volume(voxels, scan.ijk_to_ras), mask


def tilted(axis: str) -> Callable[[Volume, Segmentation], Pair]:
    def alter(scan: Volume, mask: Segmentation) -> Pair:
        """The voxels turn and the header does not, so nothing tells the model of the tilt."""
        turn, middle = np.eye(4), scan.grid.index_to_ras @ (*np.divide(scan.grid.shape, 2), 1)
        turn[:3, :3] = Rotation.from_euler(axis, 15, degrees=True).as_matrix()
        turn[:3, 3] = (middle - turn @ middle)[:3]
        grid = Grid(scan.grid.shape, turn @ scan.ijk_to_ras)
        voxels = rotate(scan, grid, outside=float(scan.voxels.min())).voxels
        labels = replace(_nearest(mask, grid), ijk_to_ras=scan.ijk_to_ras)
        return Volume(voxels, scan.ijk_to_ras), labels

    return alter


def middle_half(*axes: int) -> Callable[[Volume, Segmentation], Pair]:
    def alter(scan: Volume, mask: Segmentation) -> Pair:
        sides = enumerate(scan.grid.shape)
        box = tuple(slice(n // 4, n - n // 4) if a in axes else slice(None) for a, n in sides)
        return scan.cropped(box), mask.cropped(box)

    return alter


def _nearest(mask: Segmentation, grid: Grid) -> Segmentation:
    return replace(mask, voxels=moved_to(mask, grid).voxels, ijk_to_ras=grid.ijk_to_ras)


ALTERATIONS: dict[str, Callable[[Volume, Segmentation], Pair]] = {
    "None": lambda scan, mask: (scan, mask),
    "Slices twice as thick, up to 7.5 mm": thicker,
    "Noise of 40 HU": noisy,
    "Half the contrast above 40 HU": weaker,
    "Tilted 15 degrees, head to feet": tilted("x"),
    "Rolled 15 degrees": tilted("z"),
    "The middle half of the slices": middle_half(0),
    "The middle half of the rows and of the columns": middle_half(1, 2),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--model", default="abdomen")
    arguments = parser.parse_args()
    dataset, model = open_dataset(arguments.dataset), phnet.load_model(arguments.model)
    dice: dict[str, dict[str, list[float]]] = {name: defaultdict(list) for name in ALTERATIONS}
    for given in map(dataset.read, dataset.cases("Ts")):
        for name, alter in ALTERATIONS.items():
            scan, mask = alter(given.scan.upright(), given.mask.upright())
            result = phnet.segment(scan, model)
            for organ in (o for o in dataset.organs if o.name not in given.uncontoured):
                if agreement := compare(result.mask(organ.name), mask.mask(organ.name), scan.grid):
                    dice[name][organ.name].append(agreement.dice)
    organs, lost = list(dice["None"]), {}
    print(f"| Alteration | Mean Dice | Lost | {' | '.join(organs)} |")
    print("| --- " * (3 + len(organs)) + "|")
    means = {name: {o: fmean(d) for o, d in each.items()} for name, each in dice.items()}
    for name, each in means.items():
        lost[name] = fmean(means["None"].values()) - fmean(each.values())
        cells = " | ".join(f"{each.get(organ, np.nan):.0f}" for organ in organs)
        print(f"| {name} | {fmean(each.values()):.1f} | {lost[name]:.1f} | {cells} |")
    del lost["None"]
    return verdict({name: points <= MOST_LOST for name, points in lost.items()})


if __name__ == "__main__":
    sys.exit(main())
