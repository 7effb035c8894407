"""From a network's coarse decision to smooth labels on the scan's own grid."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from phnet.inference.clean_up import Finding
from phnet.inference.decision import Decision
from phnet.inference.prepare import Prepared
from phnet.organs import Organ
from phnet.volume import Region, Segmentation, Volume
from phnet.volume.resample import parts_reached, resample, rotate


def restore(
    decision: Decision,
    findings: Iterable[Finding],
    prepared: Prepared,
    scan: Volume,
    organs: tuple[Organ, ...],
    region: Region | None,
) -> Segmentation:
    """Interpolate each organ's lead inside its own box, and label where that is positive.

    The lead counts for an organ where it won and against it elsewhere. So an edge falls between
    the coarse voxels, where the scores cross, and no two organs can claim one voxel.
    """
    result = Segmentation(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras, organs)
    labels, grid, cut = result.upright(), prepared.grid, set()
    for finding in findings:
        if not (kept := finding.kept()).any():
            continue
        lead = decision.lead[finding.box]
        field = Volume(np.where(kept, lead, -lead), grid.cropped(finding.box).ijk_to_ras)
        if not grid.matches(prepared.scan_aligned):
            around = prepared.scan_aligned.box_covering(field.grid)
            field = rotate(field, prepared.scan_aligned.cropped(around), outside=-1)
        fine_box = labels.grid.box_covering(field.grid)
        if not labels.voxels[fine_box].size:
            continue
        inside = Volume(field.voxels > 0, field.ijk_to_ras)
        for part in parts_reached(inside, labels.cropped(fine_box)):
            mask = resample(field, part.grid).voxels > 0
            if region:
                whole, mask = mask, mask & region.holds(part.grid)
                if np.count_nonzero(mask) < np.count_nonzero(whole):
                    cut.add(finding.organ.label)
            np.copyto(part.voxels, np.uint8(finding.organ.label), where=mask)
    return replace(result, cut=frozenset(cut))
