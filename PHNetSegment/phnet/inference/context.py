"""How much of a scan a network must see to get a region right."""

from __future__ import annotations

from dataclasses import dataclass

from phnet.model.description import Stage
from phnet.volume import Grid, Region

_LEAST_HALO = 24  # slices: a short period says little of how far a network looks


@dataclass(frozen=True)
class Context:
    """Whole slices, since a network tells left from right by the body around an organ.

    As in a slab, they start on a multiple of `period` and have a `halo` on each side.
    """

    region: Region
    period: int
    halo: int

    @classmethod
    def of(cls, region: Region, stage: Stage) -> Context:
        if stage.window:  # so that no window that reaches the region lacks a slice
            return cls(region, 1, stage.window[0])
        period = stage.network.period[0]
        return cls(region, period, max(period, _LEAST_HALO))

    def slices(self, grid: Grid) -> slice:
        """The slices of the network's grid, for the whole scan, that are needed."""
        own = grid.box_covering(self.region.grid)[0]
        start = max(own.start - self.halo, 0) // self.period * self.period
        return slice(start, -(-(own.stop + self.halo) // self.period) * self.period)
