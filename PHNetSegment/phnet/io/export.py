"""What a writer is given."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from phnet.organs import Organ
from phnet.volume import Grid, Segmentation

if TYPE_CHECKING:
    from phnet.io.dicom.series import Series

Method = Literal["AUTOMATIC", "SEMIAUTOMATIC", "MANUAL"]  # DICOM's words for who made a segment
NEEDS_DICOM = "A DICOM result refers to its source slices, so the scan must be DICOM."


@dataclass(frozen=True)
class Export:
    """Organs on one grid. There are several layers only where a user's segments overlap."""

    layers: tuple[Segmentation, ...]
    series: Series | None = None  # the DICOM scan that they lie on
    methods: Mapping[str, Method] = field(default_factory=dict)  # by organ

    @property
    def grid(self) -> Grid:
        return self.layers[0].grid

    def found(self) -> list[tuple[Segmentation, Organ]]:
        return [(layer, organ) for layer in self.layers for organ in layer.found()]

    def method(self, organ: Organ) -> Method:
        own = any(organ in layer.organs and organ.label in layer.own for layer in self.layers)
        return self.methods.get(organ.name, "MANUAL" if own else "AUTOMATIC")


def distinct(names: Iterable[str], longest: int) -> Iterator[str]:
    """Cut names to a length, and number those that would then be alike but for their case."""
    taken: set[str] = set()
    for name in names:
        unique, count = name[:longest], 1
        while unique.casefold() in taken:
            count += 1
            unique = f"{name[: longest - len(str(count)) - 1]}_{count}"
        taken.add(unique.casefold())
        yield unique


def ascii_words(name: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return re.findall(r"[A-Za-z0-9]+", plain)
