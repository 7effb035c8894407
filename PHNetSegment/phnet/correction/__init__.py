"""From clicks to a changed mask. Only the modules of this package need torch."""

from __future__ import annotations

from dataclasses import dataclass

from phnet.volume import Float3


@dataclass(frozen=True)
class Click:
    """A place in RAS millimetres that belongs to the organ, or with `add=False` does not."""

    ras: Float3
    add: bool
