"""What a header must say before any voxel is read."""

from __future__ import annotations

import math
from collections.abc import Sequence

from phnet.volume import Grid

MAX_VOXELS = 2**31  # 512 x 512 x 8192
MAX_SLICES = 10_000  # along any axis
MAX_EXTENT_MM = 5000
MAX_BYTES = 8 * 2**30  # unpacked


def check_size(size: Sequence[int], values_per_voxel: int, bytes_per_value: int) -> None:
    """Raise unless a header's sizes, from i onwards, are those of one 3D scan within the limits."""
    shown = "x".join(map(str, size))
    if values_per_voxel != 1:
        raise ValueError(f"it has {values_per_voxel} values a voxel (colour, vectors or time)")
    if math.prod(size[3:]) != 1:
        raise ValueError(f"it is a series of volumes ({shown}), not one scan")
    if len(size) < 3 or min(size[:3]) < 2:
        raise ValueError(f"it is a 2D picture ({shown}), not a 3D scan")
    if math.prod(size) > MAX_VOXELS or max(size) > MAX_SLICES:
        raise ValueError(
            f"it claims {shown} voxels, and the limits are {MAX_VOXELS:,} in all "
            f"and {MAX_SLICES:,} along an axis"
        )
    check_bytes(math.prod(size) * bytes_per_value)


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise ValueError(
            f"it unpacks to {count / 2**30:.1f} GiB, and the limit is {MAX_BYTES >> 30}"
        )


def check_extent(grid: Grid) -> None:
    if (longest := grid.extent_mm.max()) > MAX_EXTENT_MM:
        raise ValueError(
            f"it spans {longest:.0f} mm, and the limit is {MAX_EXTENT_MM}. Check its units"
        )
