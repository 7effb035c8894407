"""Voxels with their geometry. Only `resample` needs torch, so it is imported on its own."""

from phnet.volume.grid import (
    LPS_TO_RAS,
    NOWHERE,
    Box,
    Float3,
    Grid,
    Int3,
    box_around,
    box_over,
    touches_edge,
)
from phnet.volume.region import Region
from phnet.volume.segmentation import Segmentation
from phnet.volume.volume import Volume

__all__ = [
    "LPS_TO_RAS",
    "NOWHERE",
    "Box",
    "Float3",
    "Grid",
    "Int3",
    "Region",
    "Segmentation",
    "Volume",
    "box_around",
    "box_over",
    "touches_edge",
]
