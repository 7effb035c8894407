"""Several models as one: the mean of their probabilities."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import torch
from torch import Tensor

from phnet.errors import PHNetError
from phnet.model.description import Description
from phnet.organs import name_key
from phnet.volume import Grid, Volume
from phnet.volume.resample import resample


def check_members(members: Sequence[Description], further_channels: int = 0) -> None:
    """Members may differ in network, spacing, and the order, labels and spelling of organs."""
    if not members:
        raise PHNetError("No model was given.")
    for member in members:
        ours, theirs = (dict(zip(_keys(m), m.labels, strict=True)) for m in (members[0], member))
        if differing := ours.keys() ^ theirs.keys():
            names = ", ".join(sorted((ours | theirs)[key] for key in differing))
            raise PHNetError(f"An ensemble's models need the same organs. Only some have: {names}.")
        if member.channels != members[0].channels:
            kinds = " and ".join("+".join(m.channels) for m in (members[0], member))
            raise PHNetError(f"An ensemble's models need the same kind of scan, not {kinds}.")
        member.check_segments(further_channels)


def _keys(member: Description) -> list[str]:
    """What its organs are matched by. Two of one model that are spelt alike keep their names."""
    keys = [name_key(name) for name in member.labels]
    return [k if keys.count(k) == 1 else name for k, name in zip(keys, member.labels, strict=True)]


class Votes:
    """The sum of the members' probabilities, on one grid and in the first member's classes."""

    def __init__(self, first: Description, grid: Grid) -> None:
        self.names, self.grid = _keys(first), grid
        self.sums = torch.zeros(len(self.names) + 1, *grid.shape)

    def add(self, member: Description, runs: Iterable[Tensor], grid: Grid) -> None:
        """Count one member's scores, which lie on `grid`."""
        keys = _keys(member)
        order = [0, *(keys.index(name) + 1 for name in self.names)]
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
