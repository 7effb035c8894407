"""All that a model file holds beside its weights."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from phnet.networks.settings import NetworkSettings
from phnet.organs import Organ
from phnet.volume import Float3, Int3

FORMAT_VERSION = 1
MAX_WINDOW_SIDE, MAX_WINDOW_VOXELS = 1024, 256**3


@dataclass(frozen=True)
class Recipe:
    """How a scan is prepared for a network.

    A CT is clipped to `window_hu`, which becomes 0 to 1. Without a window, a scan is z-scored.
    `spacing_mm` is given along `axes`: towards superior, anterior and right.
    """

    spacing_mm: Float3
    window_hu: tuple[float, float] | None
    axes: Literal["SAR"] = "SAR"

    def __post_init__(self) -> None:
        if not all(0.01 <= spacing <= 50 for spacing in self.spacing_mm):
            raise ValueError(f"spacing_mm must be from 0.01 to 50, not {self.spacing_mm}")
        if self.window_hu and self.window_hu[0] >= self.window_hu[1]:
            raise ValueError(f"window_hu must go from low to high, not {self.window_hu}")


@dataclass(frozen=True)
class Stage:
    """One network, and the preparation that it was trained with. With a `window`, it is tiled."""

    network: NetworkSettings
    recipe: Recipe
    window: Int3 | None = None

    def __post_init__(self) -> None:
        if self.window is None and self.network.needs_tiles:
            raise ValueError("this network needs a window")
        if self.window is None:
            return
        sides_fit = all(2 <= side <= MAX_WINDOW_SIDE for side in self.window)
        if not sides_fit or math.prod(self.window) > MAX_WINDOW_VOXELS:
            raise ValueError(
                f"a window has sides of 2 to {MAX_WINDOW_SIDE} and up to {MAX_WINDOW_VOXELS:,} "
                f"voxels, not {self.window}"
            )


@dataclass(frozen=True)
class Accuracy:
    """One organ's mean figures over the cases that the card's `measured_on` describes."""

    organ: str
    dice: float
    hd95_mm: float


@dataclass(frozen=True)
class Card:
    """What a user should know before trusting a model."""

    description: str = ""
    credit: str = ""
    terms: str = ""
    training: str = ""
    measured_on: str = ""
    accuracy: tuple[Accuracy, ...] = ()


@dataclass(frozen=True)
class Description:
    """A network's class 0 is the background, and its class n is `organs[n - 1]`."""

    channels: tuple[str, ...]  # the modality of each
    stages: tuple[Stage, ...]
    organs: tuple[Organ, ...]
    card: Card = Card()
    seen: tuple[str, ...] = ()  # the training scans' fingerprints, so that none is scored as new
    kind: Literal["segmenter"] = "segmenter"
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        if len(self.channels) != 1 or len(self.stages) != 1:
            raise ValueError("this release runs models of one channel and one stage")
        labels, names = {o.label for o in self.organs}, {o.name for o in self.organs}
        if not len(labels) == len(names) == len(self.organs) > 0:
            raise ValueError("a model needs organs, each with a name and a label of its own")

    @property
    def dicom_modality(self) -> str | None:
        """Which series of a DICOM study suit the model. None for a name such as "T1"."""
        return {"CT": "CT", "MR": "MR", "MRI": "MR", "PET": "PT"}.get(self.channels[0])

    @property
    def labels(self) -> dict[str, int]:
        return {organ.name: organ.label for organ in self.organs}
