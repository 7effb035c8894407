"""A mask's connected pieces. Voxels that touch at a corner are of one piece."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from phnet.volume.grid import box_around


def pieces_of(mask: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The number, from 1, of each voxel's piece, in the order of `mask[mask]`.

    Empty slices are passed over, so that a stray speck does not make the search a whole scan's.
    """
    numbers, count = [np.zeros(0, np.int32)], 0
    ends = np.flatnonzero(np.diff(mask.any(axis=(1, 2)), prepend=False, append=False))
    for start, stop in ends.reshape(-1, 2):
        part = mask[start:stop][box_around(mask[start:stop])]
        pieces, more = ndimage.label(part, np.ones((3, 3, 3)))
        numbers.append(pieces[part] + count)
        count += more
    return np.concatenate(numbers)
