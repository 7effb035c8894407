"""All that a model file holds beside its weights."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

from phnet.errors import ChannelError, PHNetError
from phnet.networks.settings import NetworkSettings
from phnet.organs import Organ
from phnet.volume import Float3, Int3

FORMAT_VERSION = 3
MAX_CHANNELS = 16
MAX_WINDOW_SIDE, MAX_WINDOW_VOXELS = 1024, 256**3


@dataclass(frozen=True)
class Recipe:
    """How a scan is prepared for a network.

    A CT is clipped to `window_hu`, which becomes 0 to 1. Without a window, a scan is z-scored.
    `spacing_mm` is given along `axes`: towards superior, anterior and right. `more_windows_hu` has
    a window, or None, for each channel after the first.
    """

    spacing_mm: Float3
    window_hu: tuple[float, float] | None
    axes: Literal["SAR"] = "SAR"
    more_windows_hu: tuple[tuple[float, float] | None, ...] = ()

    def __post_init__(self) -> None:
        if not all(0.01 <= spacing <= 50 for spacing in self.spacing_mm):
            raise ValueError(f"spacing_mm must be from 0.01 to 50, not {self.spacing_mm}")
        for window in (self.window_hu, *self.more_windows_hu):
            if window and window[0] >= window[1]:
                raise ValueError(f"window_hu must go from low to high, not {window}")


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
    dice_sd: float | None = None
    cases: int | None = None


@dataclass(frozen=True)
class Card:
    """What a user should know before trusting a model."""

    description: str = ""
    credit: str = ""
    terms: str = ""
    training: str = ""
    measured_on: str = ""
    accuracy: tuple[Accuracy, ...] = ()
    failures: str = ""  # where it is known to go wrong
    command: str = ""  # that trains it again


@dataclass(frozen=True)
class Description:
    """A network's class 0 is the background, and its class n is `organs[n - 1]`.

    A segmenter's channels are scans, each named for its modality. A corrector makes its own.
    """

    channels: tuple[str, ...]
    stages: tuple[Stage, ...]
    organs: tuple[Organ, ...]
    card: Card = Card()
    seen: tuple[str, ...] = ()  # the training scans' fingerprints, so that none is scored as new
    kind: Literal["segmenter", "corrector"] = "segmenter"
    format_version: int = field(default=FORMAT_VERSION, compare=False)  # of the file it came from

    def __post_init__(self) -> None:
        if len(self.stages) != 1:
            raise ValueError("this release runs models of one stage")
        if not 1 <= len(self.channels) <= MAX_CHANNELS:
            raise ValueError(f"a model has 1 to {MAX_CHANNELS} channels, not {len(self.channels)}")
        windows, further = len(self.stages[0].recipe.more_windows_hu), len(self.channels) - 1
        if self.kind == "segmenter" and windows != further:
            raise ValueError(f"more_windows_hu needs {further} values, not {windows}")
        labels, names = {o.label for o in self.organs}, {o.name for o in self.organs}
        if not len(labels) == len(names) == len(self.organs) > 0:
            raise ValueError("a model needs organs, each with a name and a label of its own")

    @property
    def dicom_modalities(self) -> tuple[str | None, ...]:
        """Which series of a DICOM study suit each channel. None for a name such as "T1"."""
        known = {"CT": "CT", "MR": "MR", "MRI": "MR", "PET": "PT"}
        return tuple(known.get(channel) for channel in self.channels)

    @property
    def wants(self) -> str:
        """A sentence on the scans that the model takes."""
        first, *further = self.channels
        if not further:
            return f"The model takes one scan ({first}) and no further channel."
        return f"The model takes a scan ({first}) and then, as channels: {', '.join(further)}."

    def check_segments(self, further_channels: int) -> None:
        """Raise unless the model finds organs in a scan with so many further channels."""
        if self.kind != "segmenter":
            raise PHNetError("This model corrects a mask from clicks. It cannot segment a scan.")
        if further_channels != len(self.channels) - 1:
            raise ChannelError(f"{self.wants} Channels given: {further_channels}.")

    @property
    def labels(self) -> dict[str, int]:
        return {organ.name: organ.label for organ in self.organs}
