"""From a network's coarse decision to clean, smooth labels on the scan's own grid."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from phnet.inference.decision import Decision
from phnet.inference.prepare import Prepared
from phnet.organs import Organ
from phnet.volume import Segmentation, Volume, box_around, touches_edge
from phnet.volume.resample import resample, rotate

_LARGE = 0.2  # of an organ's largest piece
_LEAST_CUT_ML = 3  # the scan's edge may leave a sliver of an organ, but a speck is no sliver


def restore(
    decision: Decision, prepared: Prepared, scan: Volume, organs: tuple[Organ, ...]
) -> Segmentation:
    """Interpolate each organ's lead inside its own box, and label where that is positive.

    The lead counts for an organ where it won and against it elsewhere. So an edge falls between
    the coarse voxels, where the scores cross, and no two organs can claim one voxel.
    """
    result = Segmentation(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras, organs)
    labels, grid = result.upright(), prepared.volume.grid
    for index, organ in enumerate(organs, 1):
        won = decision.classes == index
        box = box_around(won, margin=1)
        if box is None:
            continue
        inside = _cleaned(won[box], organ, grid.voxel_ml)
        if not inside.any():
            continue
        lead = np.where(inside, decision.lead[box], -decision.lead[box])
        field = Volume(lead, grid.cropped(box).ijk_to_ras)
        if not grid.matches(prepared.scan_aligned):
            around = prepared.scan_aligned.box_covering(field.grid)
            field = rotate(field, prepared.scan_aligned.cropped(around), outside=-1)
        fine_box = labels.grid.box_covering(field.grid)
        if not labels.voxels[fine_box].size:
            continue
        part = labels.cropped(fine_box)
        np.copyto(part.voxels, np.uint8(organ.label), where=resample(field, part.grid).voxels > 0)
    return result


def _cleaned(mask: NDArray[np.bool_], organ: Organ, voxel_ml: float) -> NDArray[np.bool_]:
    """`mask` has a margin, so a piece reaches one of its sides only where the scan ends."""
    if organ.clean_up == "none":
        return mask
    pieces, _ = ndimage.label(mask, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces[mask])
    kept = (sizes >= sizes.max() * (_LARGE if organ.clean_up == "large" else 1))[pieces]
    least_ml = min(organ.least_ml, _LEAST_CUT_ML) if touches_edge(kept) else organ.least_ml
    return kept & (np.count_nonzero(kept) * voxel_ml >= least_ml)
