"""What a command asks of each scan, whether it has one or a cohort. Making one needs no torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import phnet
from phnet.errors import PHNetError
from phnet.io import READERS, file_ending
from phnet.model.description import Description
from phnet.volume import Region, Segmentation, Volume

if TYPE_CHECKING:
    from phnet.inference.doubt import Doubt

Segmenter = Callable[[Sequence[Volume]], tuple[Segmentation, "Doubt | None"]]


@dataclass(frozen=True)
class Request:
    models: tuple[Path, ...]
    description: Description  # of the first model
    organs: tuple[str, ...]
    region: Region | None
    series: str | None
    device: str
    doubt: bool

    @property
    def options(self) -> str:
        """What a result depends on, beside its scan and models."""
        text = f"series={self.series}"
        if len(self.organs) < len(self.description.organs):
            text += f" organs={self.organs}"
        return f"{text} region={self.region.low, self.region.high}" if self.region else text

    def read(
        self, source: Path, channels: Sequence[Path], folders: Sequence[Path] = ()
    ) -> list[Volume]:
        """A scan, and then its further channels. A NIfTI file may hold them all."""
        first, *further = self.description.dicom_modalities
        if further and not channels and READERS.get(file_ending(source) or "") == "nifti":
            from phnet.io.nifti import read_channels

            volumes = list(read_channels(source))
            self.description.check_segments(len(volumes) - 1)
            return volumes
        self.description.check_segments(len(channels))
        volumes = [phnet.read_volume(source, series=self.series, modality=first, folders=folders)]
        for path, modality in zip(channels, further, strict=True):
            try:
                volumes.append(phnet.read_volume(path, modality=modality))
            except PHNetError as error:
                advice = "Choose one with --series", "Give a channel's series a folder of its own"
                raise PHNetError(str(error).replace(*advice)) from error
        return volumes

    def load(self) -> Segmenter:
        """A damaged model or a missing device shows here, and not as each scan's failure."""
        from phnet.inference.device import choose_device
        from phnet.inference.ensemble import check_members
        from phnet.inference.pipeline import segment, segment_with_doubt

        models = [phnet.load_model(file) for file in self.models]
        check_members([model.description for model in models], len(self.description.channels) - 1)
        options: dict[str, Any] = {
            "organs": self.organs,
            "region": self.region and (self.region.low, self.region.high),
            "device": choose_device(self.device).type,
        }

        def run(volumes: Sequence[Volume]) -> tuple[Segmentation, Doubt | None]:
            scan, *channels = volumes
            if self.doubt:
                return segment_with_doubt(scan, models, channels=channels, **options)
            return segment(scan, models, channels=channels, **options), None

        return run
