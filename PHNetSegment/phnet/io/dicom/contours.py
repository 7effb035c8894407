"""A slice's mask as closed polygons."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from contourpy import contour_generator
from numpy.typing import NDArray
from scipy.spatial import KDTree

from phnet.volume import box_around

Points = NDArray[np.float64]


def polygons(mask: NDArray[np.bool_]) -> Iterator[Points]:
    """Each piece as (i, j) points that pass half way between the pixels inside and outside.

    A hole is joined to its piece by a channel of no width, DICOM's keyhole. Readers differ in what
    they make of a contour within a contour, and agree on this.
    """
    box = box_around(mask[None])
    if box is None:
        return
    corner = box[2].start - 1, box[1].start - 1
    tracer = contour_generator(z=np.pad(mask[box[1:]], 1), fill_type="OuterOffset")
    for points, offsets in zip(*tracer.filled(0.5, 2), strict=True):
        outer, *holes = (_corners(ring[:-1]) for ring in np.split(points, offsets[1:-1]))
        for hole in holes:
            distances, nearest = KDTree(outer).query(hole)
            inner = int(distances.argmin())
            at = nearest[inner]
            outer = np.vstack([outer[: at + 1], hole[inner:], hole[: inner + 1], outer[at:]])
        yield outer + corner


def _corners(ring: Points) -> Points:
    """Without the points that lie on a straight run."""
    before, after = ring - np.roll(ring, 1, axis=0), np.roll(ring, -1, axis=0) - ring
    return ring[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]]
