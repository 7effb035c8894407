"""EPT-Net's parts against their formulas."""

import math

import numpy as np
import pytest
import torch

from phnet.networks.convolution import InstanceNorm
from phnet.networks.dpt import DPT, VSPE, ShortenedAttention
from phnet.networks.ewg import EdgeWeightGuidance, weighted_attention
from phnet.networks.settings import EPTNetSettings


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_weighted_attention_agrees_with_its_formula():
    t = torch.randn(2, 3, 4, 5, 6) * 3 + 1
    result = weighted_attention(t, xi=0.9)
    for index, value in np.ndenumerate(t.numpy()):
        channel = t[index[:2]].numpy()
        energy = (value - channel.mean()) ** 2 / (4 * (channel.var() + 0.9)) + 0.5
        assert result[index].item() == pytest.approx(value / (1 + math.exp(-energy)), abs=1e-5)


def test_edge_guidance_applies_wa_after_each_of_its_three_convolutions():
    ewg, d1, d2 = (
        EdgeWeightGuidance(3, 5, 0.9),
        torch.randn(1, 3, 4, 4, 4),
        torch.randn(1, 5, 2, 2, 2),
    )
    up = torch.nn.Upsample(scale_factor=2, mode="trilinear")(d2)
    parts = [weighted_attention(t, 0.9) for t in (ewg.from_first(d1), ewg.from_second(up))]
    assert torch.allclose(ewg(d1, d2), weighted_attention(ewg.fuse(torch.cat(parts, 1)), 0.9))


def test_shortened_attention_agrees_with_a_loop_over_heads():
    attention, x = ShortenedAttention(8, heads=2, sigma=3), torch.randn(1, 2, 3, 2, 8)
    tokens = x.reshape(12, 8)
    keys, values = attention.to_keys_and_values(attention.shorten(tokens.reshape(4, 24))).chunk(
        2, 1
    )
    queries = attention.to_queries(tokens)
    heads = [
        (queries[:, head] @ keys[:, head].T / 4**0.5).softmax(dim=1) @ values[:, head]
        for head in (slice(0, 4), slice(4, 8))
    ]
    expected = attention.project(torch.cat(heads, dim=1))
    assert torch.allclose(attention(x).reshape(12, 8), expected, atol=1e-5)


def test_vspe_reaches_the_neighbours_in_its_own_channel():
    x = torch.randn(1, 5, 5, 5, 4, requires_grad=True)
    VSPE(4, 3)(x)[0, 2, 2, 2, 1].backward()
    expected = torch.zeros(5, 5, 5, 4, dtype=torch.bool)
    expected[1:4, 1:4, 1:4, 1] = True
    assert torch.equal(x.grad[0] != 0, expected)


def test_dpt_keeps_any_size_and_lets_every_token_reach_every_other():
    dpt = DPT(EPTNetSettings(widths=(8, 8), dpt_layers=1, token_grid=(2, 2, 2)))
    x = torch.randn(1, 8, 3, 9, 7, requires_grad=True)
    result = dpt(x)
    assert result.shape == x.shape
    result[0, 0, 0, 0, 0].backward()
    assert (x.grad.abs().sum(dim=1) > 0).all()


def test_deep_supervision_scores_each_upper_level_and_the_edges():
    network = EPTNetSettings(widths=(8,) * 5, dpt_layers=1, planar_levels=1).build(1, 3)
    x = torch.randn(1, 1, 16, 32, 32)
    outputs = network.supervised(x)
    assert [s.shape[1:] for s in outputs.scores] == [(3, 16, 32, 32), (3, 16, 16, 16), (3, 8, 8, 8)]
    assert outputs.edges.shape == x.shape
    assert torch.equal(outputs.scores[0], network(x))


def test_our_instance_norm_is_torchs():
    x = (torch.randn(3, 4, 5, 6, 7) * 2 + 5).contiguous(memory_format=torch.channels_last_3d)
    assert torch.allclose(InstanceNorm(4).eval()(x), torch.nn.InstanceNorm3d(4)(x), atol=1e-5)


@pytest.mark.parametrize("kernel", [3, 5, 7])
def test_vspe_gets_the_same_gradient_in_mixed_precision(kernel):
    vspe, x, gradients = VSPE(8, kernel), torch.randn(1, 4, 4, 4, 8), []
    for mixed in (False, True):
        with torch.autocast("cpu", torch.bfloat16, mixed):
            loss = vspe(x).float().square().sum()
        gradients += torch.autograd.grad(loss, vspe.conv.weight)
    assert torch.allclose(*gradients, rtol=0.05, atol=0.5)
