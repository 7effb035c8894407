from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from phantoms import (
    AXIS_ORDERS,
    BALLS,
    ORGANS,
    TINY,
    ball,
    dice,
    in_ras_order,
    phantom,
    ras_of_voxels,
    stored_as,
    threshold_model,
)
from phnet import Model, PHNetError, Volume, segment
from phnet.inference import pipeline, run
from phnet.inference.clean_up import clean_up
from phnet.inference.decision import Decision, decide
from phnet.inference.device import choose_device
from phnet.inference.prepare import prepare
from phnet.model.description import Description, Recipe, Stage
from phnet.organs import Organ

SOFT_TISSUE = Recipe((3, 2, 2), (-125, 275))


@pytest.fixture(scope="module")
def model():
    return threshold_model()


def assert_balls_found(scan, result):
    assert result.voxels.shape == scan.voxels.shape
    assert np.array_equal(result.ijk_to_ras, scan.ijk_to_ras)
    assert set(np.unique(result.voxels)) == {0, 5, 200}
    for name, (centre, _, _) in BALLS.items():
        assert dice(result.mask(name), ball(scan, name)) > 0.95
        assert np.abs(ras_of_voxels(scan)[result.mask(name)].mean(axis=0) - centre).max() < 0.25


def test_all_48_axis_orders_give_the_same_organs_in_their_true_place(model):
    expected = segment(phantom(), model)
    assert_balls_found(phantom(), expected)
    for order in AXIS_ORDERS:
        result = segment(stored_as(phantom(), *order), model)
        assert np.array_equal(in_ras_order(result), in_ras_order(expected)), order


@pytest.mark.parametrize(
    "axes",
    [
        Rotation.from_euler("x", 2, degrees=True).as_matrix(),
        Rotation.from_euler("xyz", (25, -15, 40), degrees=True).as_matrix(),
        np.array([[1, 0, 0], [0, 0.94, 0], [0, 0.34, 1]]),
    ],
    ids=["nearly straight", "oblique", "gantry tilt"],
)
def test_a_tilted_scan_is_straightened_for_the_network_and_not_for_the_user(model, axes):
    scan = phantom((110, 100, 56), axes=axes)
    assert prepare(scan, SOFT_TISSUE).volume.grid.tilt_degrees < 3
    assert_balls_found(scan, segment(scan, model))


def test_edges_are_finer_than_the_networks_voxels(model):
    scan = phantom((170, 140, 90), (0.7, 0.7, 0.7))
    distances = np.linalg.norm(ras_of_voxels(scan) - BALLS["liver"][0], axis=-1)
    wrong = segment(scan, model).mask("liver") != ball(scan, "liver")
    assert np.abs(distances[wrong] - BALLS["liver"][1]).max() < 0.6  # blocks would be 2 mm off


@pytest.mark.parametrize(
    ("rule", "radius", "kept"),
    [("largest", 12, False), ("large", 12, True), ("large", 6, False), ("none", 6, True)],
)
def test_a_stray_piece_follows_the_organs_rule(rule, radius, kept):
    scan = phantom()
    stray = np.linalg.norm(ras_of_voxels(scan) - (-20, 18, 20), axis=-1) < radius
    scan.voxels[stray] = 200
    result = segment(scan, threshold_model((replace(ORGANS[0], clean_up=rule), ORGANS[1])))
    assert result.mask("liver")[stray].any() == kept
    assert dice(result.mask("liver") & ~stray, ball(scan, "liver")) > 0.95


def test_a_speck_is_dropped_unless_the_scans_edge_cuts_it():
    model = threshold_model((replace(ORGANS[0], least_ml=30), ORGANS[1]))  # the ball has 24 mL
    assert [organ.name for organ in segment(phantom(), model).found()] == ["kidney_left"]
    cut = phantom().cropped((slice(20), slice(None), slice(None)))
    assert dice(segment(cut, model).mask("liver"), ball(cut, "liver")) > 0.9


def test_an_organ_is_dropped_if_the_model_is_sure_of_too_little_of_it():
    scan, model = phantom(), threshold_model((replace(ORGANS[0], sure_ml=5), ORGANS[1]))
    faint = replace(scan, voxels=np.minimum(scan.voxels, 140))  # a lead of 2
    assert dice(segment(scan, model).mask("liver"), ball(scan, "liver")) > 0.95
    assert segment(faint, threshold_model()).mask("liver").any()
    assert [organ.name for organ in segment(faint, model).found()] == ["kidney_left"]


def test_an_unsure_organ_is_kept_among_sure_ones():
    classes, lead = np.zeros((3, 3, 15), np.uint8), np.full((3, 3, 15), 9, np.float32)
    classes[1, 1, [2, 7, 12]], lead[1, 1, 12] = (1, 2, 3), 1
    organs = [Organ(n, str(n), (0, 0, 0), sure_ml=1) for n in (1, 2, 3)]

    def kept():
        return [
            f.index for f in clean_up(Decision(classes, lead, classes), organs, 1) if f.kept().any()
        ]

    assert kept() == [1, 2, 3]
    lead[1, 1, 7] = 1
    assert kept() == [1]


def test_clipping_padding_and_nan_change_nothing_that_the_network_sees():
    scan = phantom((140, 120, 20))
    air = scan.voxels == -1000
    expected = prepare(scan, SOFT_TISSUE).volume
    assert expected.grid.extent_mm[2] < 0.8 * scan.grid.extent_mm[2]  # cropped to the body
    for voxels in (
        scan.voxels.clip(-125, 275),
        np.where(air, -3024, scan.voxels),
        np.where(air, np.nan, scan.voxels),
    ):
        prepared = prepare(Volume(voxels, scan.ijk_to_ras), SOFT_TISSUE).volume
        assert np.array_equal(prepared.voxels, expected.voxels)


def test_a_model_for_bright_things_still_sees_the_whole_body():
    bright, usual = (prepare(phantom(), Recipe((3, 2, 2), w)) for w in ((150, 900), (-125, 275)))
    assert bright.volume.grid.matches(usual.volume.grid)


def test_a_model_that_asks_for_absurd_memory_is_refused():
    settings = replace(TINY, widths=(1024, 4, 4), blocks=(0, 0, 1))
    stage = Stage(settings, SOFT_TISSUE, (256, 256, 256))
    with pytest.raises(PHNetError, match="GB for this scan"):
        segment(phantom(), Model.untrained(Description(("CT",), (stage,), ORGANS)))


def test_without_a_window_a_scan_is_z_scored():
    scan = phantom()
    brighter = Volume(scan.voxels * 3.0 + 5000, scan.ijk_to_ras)
    first, second = (prepare(s, Recipe((2, 1.2, 1.2), None)).volume for s in (scan, brighter))
    assert np.allclose(first.voxels, second.voxels, atol=1e-4)
    assert (first.voxels.mean(), first.voxels.std()) == pytest.approx((0, 1), abs=1e-3)


@pytest.mark.parametrize(
    "change",
    [
        lambda v: v + 1024,
        lambda v: (v + 1000) / 1200,
        lambda v: v > 0,
        lambda v: v / v.std(),
        lambda v: np.where(v == -1000, -2000, v + 1024),
    ],
    ids=["unsigned or MR", "0 to 1", "label map", "z-scored", "offset and padded"],
)
def test_a_ct_model_refuses_other_units(model, change):
    scan = phantom()
    with pytest.raises(PHNetError, match="Hounsfield"):
        segment(Volume(change(scan.voxels), scan.ijk_to_ras), model)


def test_a_scan_that_spans_kilometres_is_refused(model):
    with pytest.raises(PHNetError, match="too large"):
        segment(Volume(phantom().voxels, np.diag([1000, 1000, 1000, 1])), model)


def test_three_slices_are_segmented(model):
    scan = phantom().cropped((slice(22, 25), slice(None), slice(None)))
    assert dice(segment(scan, model).mask("liver"), ball(scan, "liver")) > 0.95


def test_progress_rises_to_one(model):
    shares = []
    segment(phantom((100, 84, 120)), model, memory_mb=1, progress=shares.append)
    assert len(shares) > 4
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_deciding_agrees_with_topk():
    scores = torch.randn(200, 3, 4, 5, generator=torch.Generator().manual_seed(0))
    (best, second), (expected, _) = scores.topk(2, dim=0)
    decision = decide(scores.split(2, dim=1), (3, 4, 5))
    assert np.array_equal(decision.classes, expected)
    assert np.array_equal(decision.lead, best - second)


def test_a_gpu_that_cannot_convolve_is_passed_over_or_refused(monkeypatch, caplog):
    def no_kernel(*arguments, **options):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert choose_device("auto").type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(PHNetError, match="no kernel image"):
        choose_device("cuda")


@pytest.mark.parametrize(
    ("error", "fits", "devices", "said"),
    [
        (torch.cuda.OutOfMemoryError("CUDA out of memory"), 500, ["cuda"] * 2, "smaller slabs"),
        (torch.cuda.OutOfMemoryError("CUDA out of memory"), 0, ["cuda", "cuda", "cpu"], "CPU"),
        (NotImplementedError("no ConvTranspose3D on MPS"), 0, ["cuda", "cpu"], "CPU"),
    ],
)
def test_a_failing_gpu_gets_smaller_slabs_and_then_hands_over(
    model, monkeypatch, caplog, error, fits, devices, said
):
    tried = []

    def run_model(model, volume, device, memory_mb, progress):
        tried.append(device.type)
        if device.type != "cpu" and memory_mb > fits:
            raise error
        return run.run_model(model, volume, torch.device("cpu"), memory_mb, progress)

    monkeypatch.setattr(pipeline, "run_model", run_model)
    monkeypatch.setattr(pipeline, "choose_device", lambda name: torch.device("cuda"))
    assert_balls_found(phantom(), segment(phantom(), model))
    assert tried == devices
    assert said in caplog.text


def test_scores_that_overflow_give_a_message_and_no_empty_mask():
    model = threshold_model()
    model.networks[0].head.weight *= torch.inf
    with pytest.raises(PHNetError, match="not finite"):
        segment(phantom(), model)


def test_an_mr_is_z_scored_by_all_its_numbers():
    voxels = np.random.default_rng(0).normal(np.arange(8)[:, None, None] * 50, 30, (8, 9, 10))
    voxels[2], voxels[5, :4] = np.nan, np.inf
    numbers = voxels[np.isfinite(voxels)]
    expected = np.where(np.isfinite(voxels), (voxels - numbers.mean()) / numbers.std(), 0)
    prepared = prepare(Volume(voxels, np.eye(4)), Recipe((1, 1, 1), None))
    assert prepared.voxels[0] == pytest.approx(expected, abs=1e-4)
