"""Which voxels the blocks that stand in for MLPP let reach one voxel."""

import itertools

import pytest
import torch

from phantoms import reach
from phnet.networks import rivals


def cube(start, stop):
    return set(itertools.product(range(start, stop), repeat=3))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: rivals.InWindows(rivals.SwinAttention(10, 4), 4), cube(4, 8)),
        (lambda: rivals.InWindows(rivals.SwinAttention(10, 4), 4, shift=2), cube(2, 6)),
        (lambda: rivals.InWindows(rivals.TokenMixing(10, 8), 8), cube(0, 8)),
        (lambda: rivals.ShiftMLP(10), cube(2, 9)),
        (lambda: rivals.WaveMLP(10), {v for v in cube(2, 9) if v.count(5) >= 2}),
    ],
    ids=["Swin", "shifted Swin", "Mixer", "ShiftMLP", "WaveMLP"],
)
def test_reach(make, expected):
    torch.manual_seed(0)
    assert reach(make(), torch.randn(11, 11, 11, 10), (5, 5, 5)) == expected
