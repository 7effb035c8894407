"""What the cases' facts say of the set: its sizes, its intensities and its organs' habits."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.organs import LARGE_PIECE, Organ
from phnet_train.data.check import Contour, Facts
from phnet_train.data.names import is_lesion

Sizes = NDArray[np.float64]
Window = tuple[float, float] | None

_SOFT_TISSUE_HU = (-100, 200)  # every window holds it, or a lesion's surroundings would be blank
_OTHER_CT_HU = (-200.0, 400.0)  # of a CT that is a further channel
_LEAST_CASES = 10  # to tell that a class is always one piece, or keeps to no side
_MOST_SURE_ML = 40  # a chest scan may hold little more of a liver
_OFF_CENTRE = 0.15  # in its own widths; the half of a whole has 0.5


@dataclass(frozen=True)
class Survey:
    """Spacing and extent are the scans' medians along S, A and R."""

    spacing_mm: Sizes
    extent_mm: Sizes
    window_hu: Window
    more_windows_hu: tuple[Window, ...] = ()
    smallest_mm: float = math.inf  # the width of the small pieces that must be found
    has_lesions: bool = False
    has_sides: bool = True


def survey(facts: Sequence[Facts], channels: tuple[str, ...], organs: Sequence[Organ]) -> Survey:
    """`organs` have their clean-up rules from `with_clean_up`."""
    ranges = np.array([case.labelled_range for case in facts if case.labelled_range])
    if not ranges.size:
        raise PHNetError("Every training mask is empty, so there is nothing to learn.")
    low = min(math.floor(np.percentile(ranges[:, 0], 20)), _SOFT_TISSUE_HU[0])
    high = max(math.floor(np.percentile(ranges[:, 1], 80)) + 1, _SOFT_TISSUE_HU[1])
    widths_mm, has_lesions = [math.inf], False
    for organ in organs:
        contours = [contour for contour in _contours(organ, facts) if contour.pieces_ml]
        most = None if organ.clean_up == "none" else 1
        if pieces := [ml for contour in contours for ml in contour.pieces_ml[:most]]:
            widths_mm.append(10 * float(6 / math.pi * np.percentile(pieces, 10)) ** (1 / 3))
            has_lesions |= is_lesion(organ.name) or len(pieces) >= 2 * len(contours)
    return Survey(
        np.median([case.spacing_mm for case in facts], axis=0),
        np.median([case.extent_mm for case in facts], axis=0),
        (float(low), float(high)) if channels[0] == "CT" else None,
        tuple(_OTHER_CT_HU if kind == "CT" else None for kind in channels[1:]),
        min(widths_mm),
        has_lesions,
        any(_has_a_side(organ, facts) for organ in organs),
    )


def with_clean_up(organ: Organ, facts: Sequence[Facts]) -> Organ:
    """Drop stray pieces only of what the masks show to be one piece, and never of a lesion.

    The least size is a tenth of the smallest in the set, which leaves room for a child's organ.
    """
    contours = _contours(organ, facts)
    present = [contour for contour in contours if contour.pieces_ml]
    if not present:
        return organ
    volumes = [contour.volume_ml for contour in present]
    whole = float(np.mean([c.pieces_ml[0] >= 0.98 * c.volume_ml for c in present]))
    in_large = float(np.mean([_large_ml(c) >= 0.95 * c.volume_ml for c in present]))
    if organ.clean_up == "none":
        small, large = np.percentile(volumes, [10, 90])
        steady = len(present) == len(contours) >= _LEAST_CASES and large < 3 * small
        single = np.mean([len(contour.pieces_ml) == 1 for contour in present]) >= 0.9
        if not (steady and single) or is_lesion(organ.name):
            return organ
        organ = replace(organ, clean_up="large")
    elif in_large < 0.5:
        return replace(organ, clean_up="none", least_ml=0)
    elif whole < 0.8:
        organ = replace(organ, clean_up="large")
    least_ml = round(min(volumes) / 10, 2)
    sure_ml = min(organ.sure_ml, round(float(np.median(volumes)) / 10, 2))  # if it is fine-tuned
    return replace(organ, least_ml=min(least_ml, organ.least_ml or least_ml), sure_ml=sure_ml)


def with_sure_share(organ: Organ, facts: Sequence[Facts], share: float) -> Organ:
    """The organ, which a model is sure of if it is sure of this share of its usual volume."""
    volumes = [contour.volume_ml for contour in _contours(organ, facts) if contour.volume_ml]
    if not (share and volumes) or organ.clean_up == "none":
        return organ
    return replace(organ, sure_ml=round(min(share * float(np.median(volumes)), _MOST_SURE_ML), 2))


def nestings(organs: Sequence[Organ], facts: Sequence[Facts]) -> set[tuple[int, int]]:
    """Each class with those that it may lie within: any for a lesion, else those it overlaps."""
    overlaps = {pair for case in facts for pair in case.overlaps}
    return {
        (inner, outer)
        for (inner, one), (outer, other) in itertools.permutations(enumerate(organs, 1), 2)
        if is_lesion(one.name) or (one.name, other.name) in overlaps
    }


def _has_a_side(organ: Organ, facts: Sequence[Facts]) -> bool:
    """By its name, or in any language by where it lies. With few cases, it may have one."""
    offsets = [contour.to_the_right for contour in _contours(organ, facts) if contour.pieces_ml]
    return bool(organ.side or len(offsets) < _LEAST_CASES or abs(np.mean(offsets)) > _OFF_CENTRE)


def _large_ml(contour: Contour) -> float:
    return sum(ml for ml in contour.pieces_ml if ml >= LARGE_PIECE * contour.pieces_ml[0])


def _contours(organ: Organ, facts: Sequence[Facts]) -> list[Contour]:
    return [contour for case in facts for contour in case.contours if contour.organ == organ.name]
