"""OpenKBP (Babier et al. 2021), whose volumes are CSV lists of the voxels that are not empty."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from phnet.volume import Volume

_SIDE = 128


def read_ct(patient: Path) -> Volume:
    """The stored values are HU + 1000."""
    places, values = np.loadtxt(patient / "ct.csv", delimiter=",", skiprows=1, unpack=True)
    voxels = np.full(_SIDE**3, -1000, np.int16)
    voxels[places.astype(int)] = values.clip(0, 4095) - 1000
    return _placed(voxels, patient)


def read_organ(patient: Path, name: str) -> Volume:
    voxels = np.zeros(_SIDE**3, np.uint8)
    voxels[np.loadtxt(patient / f"{name}.csv", int, delimiter=",", skiprows=1, usecols=0)] = 1
    return _placed(voxels, patient)


def _placed(voxels: np.ndarray, patient: Path) -> Volume:
    """The stored axes run to the back, the left and the feet."""
    back_mm, left_mm, down_mm = np.loadtxt(patient / "voxel_dimensions.csv")
    by_slice = voxels.reshape(_SIDE, _SIDE, _SIDE).transpose(2, 0, 1)
    return Volume(by_slice, np.diag([-left_mm, -back_mm, -down_mm, 1]))
