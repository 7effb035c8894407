"""MLPP against plain loops written from the paper's section 2.2, and which voxels reach which."""

import itertools

import pytest
import torch

from phantoms import reach
from phnet.networks.mlpp import (
    AuxiliaryAttention,
    AxisMixing,
    InPlane,
    MLPPBlock,
    ThroughPlane,
)
from phnet.networks.tokens import TokenLevel

L, C, GRID = 3, 12, (6, 3, 9)


@pytest.fixture
def x():
    torch.manual_seed(0)
    return torch.randn(*GRID, C)


def mixing_by_loops(x, axis, layer):
    """Each segment of L positions, with each group of g = C / L channels, is mapped as one."""
    g, out = C // L, torch.empty_like(x)
    lines, results = x.movedim(axis, 2), out.movedim(axis, 2)
    starts, groups = range(0, lines.shape[2], L), range(0, C, g)
    for a, b, start, group in itertools.product(*map(range, lines.shape[:2]), starts, groups):
        piece = (a, b, slice(start, start + L), slice(group, group + g))
        results[piece] = layer(lines[piece].flatten()).reshape(L, g)
    return out


def attention_by_loops(x, layer):
    out = torch.empty_like(x)
    rows, columns = range(0, GRID[1], L), range(0, GRID[2], L)
    for d, h, w, c in itertools.product(range(GRID[0]), rows, columns, range(C)):
        window = (d, slice(h, h + L), slice(w, w + L), c)
        out[window] = layer(x[window].flatten()).reshape(L, L)
    return out


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_mixing_along_an_axis(x, axis):
    mixing = AxisMixing(C, L, "dhw"[axis])
    assert torch.allclose(mixing(x[None])[0], mixing_by_loops(x, axis, mixing.linear), atol=1e-5)


def test_auxiliary_attention(x):
    attention = AuxiliaryAttention(L)
    assert torch.allclose(attention(x[None])[0], attention_by_loops(x, attention.linear), atol=1e-5)


def test_in_plane_sums_three_branches_and_gates_before_it_projects(x):
    ip = InPlane(C, L)
    summed = (
        mixing_by_loops(x, 1, ip.along_height.linear)
        + mixing_by_loops(x, 2, ip.along_width.linear)
        + ip.along_channels(x)
    )
    expected = ip.project((1 + attention_by_loops(x, ip.attention.linear)) * summed)
    assert torch.allclose(ip(x[None])[0], expected, atol=1e-5)


def test_without_aa_there_is_no_gate_and_no_diagonal_reach(x):
    cross = {(4, h, 7) for h in (0, 1, 2)} | {(4, 1, w) for w in (6, 7, 8)}
    assert reach(InPlane(C, L, attention=False), x, (4, 1, 7)) == cross


def test_through_plane(x):
    tp = ThroughPlane(C, L)
    expected = tp.project(mixing_by_loops(x, 0, tp.along_depth.linear))
    assert torch.allclose(tp(x[None])[0], expected, atol=1e-5)


def test_which_voxels_reach_which(x):
    voxel, depths, rows, columns = (4, 1, 7), (3, 4, 5), (0, 1, 2), (6, 7, 8)
    assert reach(AxisMixing(C, L, "w"), x, voxel) == {(4, 1, w) for w in columns}
    assert reach(ThroughPlane(C, L), x, voxel) == {(d, 1, 7) for d in depths}
    assert reach(InPlane(C, L), x, voxel) == set(itertools.product([4], rows, columns))
    assert reach(MLPPBlock(C, L, 2), x, voxel) == set(itertools.product(depths, rows, columns))


def test_a_level_takes_a_grid_that_ends_within_a_segment(x):
    level, grid = (
        TokenLevel(C, L, [MLPPBlock(C, L, 2), MLPPBlock(C, L, 2)]),
        x.permute(3, 0, 1, 2)[None],
    )
    cut = level(grid[:, :, :5, :2, :7])
    assert cut.shape == (1, C, 5, 2, 7)
    whole_segments = (..., slice(3), slice(None), slice(6))
    assert torch.allclose(cut[whole_segments], level(grid[:, :, :, :2])[whole_segments], atol=1e-5)
