"""Refusing a scan that a model would give a plausible but wrong mask for."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.volume import Volume

_FAT_OR_AIR_HU = -20
_PADDING_HU = -1500  # outside the field of view, in whatever units the rest is
_SAMPLES_PER_AXIS = 64
_LEAST_OVERLAP = 0.1  # of the smaller of a scan and its channel


def require_overlap(channel: Volume, scan: Volume) -> None:
    ours, theirs = scan.grid, channel.grid
    if max(ours.share_within(theirs), theirs.share_within(ours)) < _LEAST_OVERLAP:
        raise PHNetError(
            "It does not overlap the scan, or hardly: both must lie in one patient space. "
            "Register it to the scan first."
        )


def require_numbers(voxels: NDArray[Any]) -> None:
    if not any(np.isfinite(plane).any() for plane in voxels):
        raise PHNetError("The scan holds no numbers: its voxels are NaN.")


def require_hounsfield_units(scan: Volume) -> None:
    """Every CT of a body holds fat or air, also after clipping to a soft-tissue window."""
    sample = scan.voxels[
        tuple(slice(None, None, n // _SAMPLES_PER_AXIS + 1) for n in scan.grid.shape)
    ]
    require_numbers(sample)
    values = sample[np.isfinite(sample) & (sample > _PADDING_HU)]
    if not values.size:
        return
    low, high = np.percentile(values.astype(np.float32), [1, 99.9])
    if low > _FAT_OR_AIR_HU:
        raise PHNetError(
            f"This model needs a CT in Hounsfield units, but the scan's values run from {low:.4g} "
            f"to {high:.4g}, with no fat or air. It may be an MR, a PET, a label map or a "
            "rescaled CT."
        )
