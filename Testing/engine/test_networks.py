import pytest
import torch
from torch import nn

from phnet.inference.run import folded
from phnet.networks.phnet import PHNet
from phnet.networks.settings import PHNetSettings, planar_levels


def network(planar=1):
    torch.manual_seed(0)
    settings = PHNetSettings(widths=(4, 6, 8, 12, 12), segment_lengths=(2, 1), planar_levels=planar)
    made = PHNet(settings, 1, 3)
    made(torch.randn(2, 1, 32, 32, 32))  # so that the norms hold statistics to fold
    return made.eval()


@pytest.mark.parametrize(
    ("spacing", "expected"),
    [
        ((1, 1, 1), 0),
        ((3, 2.1, 2.1), 0),
        ((3, 2, 2), 1),
        ((3, 0.76, 0.76), 2),
        ((5, 0.74, 0.74), 3),
    ],
)
def test_the_switch_from_2d_to_3d_follows_the_spacing(spacing, expected):
    assert planar_levels(spacing) == expected


@pytest.mark.parametrize("planar", [0, 1, 2])
def test_folding_and_streaming_change_no_score(planar):
    plain, x = network(planar), torch.randn(1, 1, 13, 21, 35)
    tuned = folded(plain)
    assert not any(isinstance(module, nn.BatchNorm3d) for module in tuned.modules())
    with torch.inference_mode():
        assert torch.allclose(torch.cat(list(tuned.stream(x)), dim=2), plain(x), atol=1e-4)


def test_a_shift_by_the_period_only_shifts_the_scores():
    made, x = network(), torch.zeros(1, 1, 96, 16, 16)
    x[:, :, 40:48] = torch.randn(8, 16, 16)
    period = made.settings.period[0]
    shifted = made(x.roll(period, 2))[:, :, 40 + period : 48 + period]
    assert torch.allclose(shifted, made(x)[:, :, 40:48], atol=1e-4)
