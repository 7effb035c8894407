"""Which of the voxels that an organ won are kept."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from phnet.inference.decision import Decision
from phnet.organs import LARGE_PIECE, Organ
from phnet.volume import Box, box_around, touches_edge
from phnet.volume.pieces import pieces_of

_LEAST_CUT_ML = 3  # the scan's edge may leave a sliver of an organ, but a speck is no sliver
_SURE_LEAD = 4  # 98%. What a network invents in anatomy that is strange to it seldom gets there.


@dataclass(frozen=True)
class Finding:
    """An organ on the network's grid. `box` holds all that it won, and a margin of one voxel.

    The arrays are views that all organs share, so that memory does not grow with their number.
    """

    organ: Organ
    index: int
    box: Box
    classes: NDArray[np.uint8]
    cleaned: NDArray[np.uint8]

    def won(self) -> NDArray[np.bool_]:
        return self.classes == self.index

    def kept(self) -> NDArray[np.bool_]:
        return self.cleaned == self.index


def clean_up(decision: Decision, organs: Sequence[Organ], voxel_ml: float) -> list[Finding]:
    """A finding for each of a model's organs that won any voxel.

    Unless the model is sure of most of its organs, the scan may be of another part of the body,
    and those that it is not sure of are dropped.
    """
    cleaned, findings, sure = np.zeros(decision.classes.shape, np.uint8), [], set()
    for index, organ in enumerate(organs, 1):
        won = decision.classes == index
        if box := box_around(won, margin=1):
            kept = _kept(won[box], organ, voxel_ml)
            np.copyto(cleaned[box], np.uint8(index), where=kept)
            findings.append(Finding(organ, index, box, decision.classes[box], cleaned[box]))
            sure_voxels = np.count_nonzero(decision.lead[box][kept] >= _SURE_LEAD)
            if sure_voxels * voxel_ml >= organ.sure_ml:
                sure.add(index)
    if 2 * len(sure) <= len(organs):
        for finding in (finding for finding in findings if finding.index not in sure):
            finding.cleaned[finding.kept()] = 0
    return findings


def _kept(mask: NDArray[np.bool_], organ: Organ, voxel_ml: float) -> NDArray[np.bool_]:
    """`mask` has a margin, so a piece reaches one of its sides only where the scan ends."""
    if organ.clean_up == "none":
        return mask
    pieces, kept = pieces_of(mask), np.zeros_like(mask)
    sizes = np.bincount(pieces)
    kept[mask] = (sizes >= sizes.max() * (LARGE_PIECE if organ.clean_up == "large" else 1))[pieces]
    least_ml = min(organ.least_ml, _LEAST_CUT_ML) if touches_edge(kept) else organ.least_ml
    return kept & (np.count_nonzero(kept) * voxel_ml >= least_ml)
