"""Our metrics beside MONAI's, which must agree with them: `python surface_metrics.py SCAN`.

The reference is the scan's own result, shifted by a few voxels. Both get each organ's box.
MONAI's functions each find the surfaces anew.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from monai import metrics

import phnet
from costs import cost_of, report
from phnet.volume import Segmentation, box_around
from phnet_train.metrics import TOLERANCE_MM, Mask, compare

FEATURE = "Score with surface metrics"


def shifted(result: Segmentation) -> Segmentation:
    return replace(result, voxels=np.roll(result.voxels, (1, 2, 3), (0, 1, 2)))


def time_metrics(result: Segmentation) -> None:
    reference, grid, pairs = shifted(result), result.grid, []
    for organ in result.found():
        ours, theirs = result.mask(organ.name), reference.mask(organ.name)
        box = box_around(ours | theirs, margin=1) or ()
        pairs.append((ours[box].copy(), theirs[box].copy()))
    del reference, ours, theirs

    def by_us(*pair: Mask) -> list[float]:
        found = compare(pair[0], pair[1], grid)
        assert found
        return [found.dice, found.iou, found.surface_dice, found.hd_mm, found.hd95_mm]

    def by_monai(*pair: Mask) -> list[float]:
        a, b = (torch.from_numpy(mask)[None, None] for mask in pair)
        spacing = grid.spacing_mm.tolist()
        shares = metrics.compute_dice(a, b), metrics.compute_iou(a, b)
        surface = metrics.compute_surface_dice(a, b, [TOLERANCE_MM], True, spacing=spacing)
        distances = (
            metrics.compute_hausdorff_distance(a, b, True, percentile=p, spacing=spacing)
            for p in (None, 95)
        )
        return [*(100 * share.item() for share in (*shares, surface)), *map(float, distances)]

    values, costs = {}, {}
    warnings.simplefilter("ignore", FutureWarning)  # of MONAI, about its own calls
    for way in (by_us, by_monai):
        costs[way] = cost_of(lambda w=way: values.update({w: [w(*p) for p in pairs]}))  # type: ignore[misc]
    np.testing.assert_allclose(values[by_us], values[by_monai], rtol=1e-4)
    report(FEATURE, costs[by_us], "MONAI", costs[by_monai].seconds)


if __name__ == "__main__":
    time_metrics(phnet.segment(phnet.read_volume(Path(sys.argv[1])), phnet.load_model()))
