"""Several models as one: the mean of their probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from phnet.errors import PHNetError
from phnet.model.description import Description
from phnet.volume import Grid, Volume
from phnet.volume.resample import resample


def check_members(members: Sequence[Description]) -> None:
    """Members may differ in network, spacing, and the order and labels of their organs."""
    if not members:
        raise PHNetError("No model was given.")
    for member in members[1:]:
        if differing := member.labels.keys() ^ members[0].labels.keys():
            names = ", ".join(sorted(differing))
            raise PHNetError(f"An ensemble's models need the same organs. Only some have: {names}.")
        if member.channels != members[0].channels:
            kinds = " and ".join("+".join(m.channels) for m in (members[0], member))
            raise PHNetError(f"An ensemble's models need the same kind of scan, not {kinds}.")


class Votes:
    """The sum of the members' probabilities, on one grid and in the first member's classes."""

    def __init__(self, first: Description, grid: Grid) -> None:
        self.names, self.grid = list(first.labels), grid
        self.sums = torch.zeros(len(self.names) + 1, *grid.shape)

    def add(self, member: Description, runs: Iterable[Tensor], grid: Grid) -> None:
        """Count one member's scores, which lie on `grid`."""
        order = [0, *(list(member.labels).index(name) + 1 for name in self.names)]
        same_grid = grid.matches(self.grid)
        sums, at = self.sums if same_grid else torch.zeros(len(order), *grid.shape), 0
        for scores in runs:
            sums[:, at : at + scores.shape[1]] += scores.float().softmax(dim=0)[order].cpu()
            at += scores.shape[1]
        if not same_grid:
            for total, own in zip(self.sums, sums, strict=True):
                moved = resample(Volume(own.numpy(), grid.ijk_to_ras), self.grid)
                total += torch.from_numpy(moved.voxels)

    def scores(self) -> Iterator[Tensor]:
        """Logarithms, since edges are placed by interpolating scores and not probabilities."""
        return (part.clamp(min=1e-12).log() for part in self.sums.split(8, dim=1))
