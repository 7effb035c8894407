"""What a header must say before any voxel is read."""

from __future__ import annotations

import math
from collections.abc import Sequence

MAX_VOXELS = 2**31  # 512 x 512 x 8192


def check_size(size: Sequence[int], values_per_voxel: int) -> None:
    """Raise unless a header's sizes, from i onwards, are those of one 3D scan."""
    shown = "x".join(map(str, size))
    if values_per_voxel != 1:
        raise ValueError(f"it has {values_per_voxel} values a voxel (colour, vectors or time)")
    if math.prod(size[3:]) != 1:
        raise ValueError(f"it is a series of volumes ({shown}), not one scan")
    if len(size) < 3 or min(size[:3]) < 2:
        raise ValueError(f"it is a 2D picture ({shown}), not a 3D scan")
    if math.prod(size) > MAX_VOXELS:
        raise ValueError(f"it claims {shown} voxels, and the limit is {MAX_VOXELS:,}")
