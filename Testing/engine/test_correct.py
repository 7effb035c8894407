"""Correcting by clicks: what is promised of any method, and what the bundled corrector finds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import phantoms
import phnet
from phantoms import BALLS, ORGANS, ball, dice, ras_of_voxels
from phnet.correction import Click
from phnet.correction.corrector import Corrector
from phnet.correction.edit import edit_for
from phnet.correction.view import Request, sampled
from phnet.organs import organ_named
from phnet.volume import Segmentation, Volume

LIVER_AT, KIDNEY_AT = BALLS["liver"][0], BALLS["kidney_left"][0]


@pytest.fixture(scope="module")
def scan():
    return phantoms.phantom()


def near(scan, ras, mm):
    return np.linalg.norm(ras_of_voxels(scan) - ras, axis=-1) < mm


def labelled(scan, liver=False, kidney=False):
    labels = np.zeros(scan.voxels.shape, np.uint8)
    labels[liver], labels[kidney] = 5, 200
    return Segmentation(labels, scan.ijk_to_ras, ORGANS)


def after(mask, edit):
    mask = mask.copy()
    mask[edit.box] = edit.mask
    return mask


SMALL = Volume(np.zeros((6, 7, 8), np.int16), np.diag([-1.0, 2, 3, 1]))
VOXELS = st.tuples(*(st.integers(0, n - 1) for n in SMALL.voxels.shape))
CLICKS = st.lists(st.tuples(VOXELS, st.booleans()), max_size=4)


def clicks_on(pairs):
    return [Click(tuple(ras_of_voxels(SMALL)[voxel]), add) for voxel, add in pairs]


@given(CLICKS.filter(bool), CLICKS, st.integers(0, 99), st.sampled_from([-1.0, 1.0]))
def test_promises_hold_for_a_method_that_changes_all_or_nothing(new, earlier, seed, lead):
    mask, locked = np.random.default_rng(seed).random((2, 6, 7, 8)) < 0.4
    for voxel, add in earlier:
        mask[voxel] = add
    locked &= ~mask
    edit = edit_for(
        SMALL,
        Volume(mask, SMALL.ijk_to_ras),
        clicks_on(new),
        clicks_on(earlier),
        Volume(locked, SMALL.ijk_to_ras),
        method=lambda r: Volume(np.full(r.scan.voxels.shape, lead), r.scan.ijk_to_ras),
    )
    result = after(mask, edit)
    for voxel, add in dict(earlier + new).items():
        assert result[voxel] == (add and not locked[voxel])
    assert not (result & locked).any()
    assert any(add for _, add in new) or not (result > mask).any()
    assert not all(add for _, add in new) or not (result < mask).any()


@given(st.sampled_from(phantoms.AXIS_ORDERS), st.floats(0.5, 4))
def test_a_view_has_each_value_at_its_place(order, pixel_mm):
    ramp = phantoms.phantom((60, 60, 40), (1, 1, 1.5))
    ramp = Volume(ras_of_voxels(ramp) @ (1.0, 2, -3), ramp.ijk_to_ras)
    stored = phantoms.stored_as(ramp, *order).upright()
    grid = Request(stored, stored, [Click((3, -2, 4), True)]).grid((4, 8, 8), pixel_mm)
    places = ras_of_voxels(Volume(np.zeros(grid.shape), grid.ijk_to_ras))
    assert places[2, 4, 4] == pytest.approx((3, -2, 4))
    assert sampled(stored, grid).numpy() == pytest.approx(places @ (1, 2, -3), abs=0.01)


@pytest.mark.parametrize("name", BALLS)
def test_one_click_finds_a_whole_missing_organ(scan, name):
    result = phnet.correct(scan, labelled(scan), name, add=[BALLS[name][0]])
    assert dice(result.mask(name), ball(scan, name)) > 0.9


def test_a_missing_half_is_added_and_the_rest_stays(scan):
    liver, kidney = ball(scan, "liver"), ball(scan, "kidney_left")
    half = liver & (ras_of_voxels(scan)[..., 0] < LIVER_AT[0])
    island = near(scan, (-10, 25, 25), 5)
    given = labelled(scan, half | island, kidney)
    result = phnet.correct(scan, given, "Liver", add=[(33, 6, 8)])
    assert dice(result.mask("liver") & ~island, liver) > 0.93
    assert result.mask("liver")[half | island].all()
    assert np.array_equal(result.mask("kidney_left"), kidney)
    assert np.array_equal(given.mask("liver"), half | island)


def test_a_spill_is_removed_up_to_the_organs_edge(scan):
    liver = ball(scan, "liver")
    spill = near(scan, (2, 6, 8), 11) & ~liver
    result = phnet.correct(scan, labelled(scan, liver | spill), "liver", remove=[(-1, 6, 8)])
    assert result.mask("liver")[spill].mean() < 0.1
    assert result.mask("liver")[liver].mean() > 0.98


def test_a_neighbour_gives_way_only_where_it_is_clicked(scan):
    cap = ball(scan, "liver") & (ras_of_voxels(scan)[..., 0] > LIVER_AT[0] + 6)
    given = labelled(scan, kidney=cap)
    beside = phnet.correct(scan, given, "liver", add=[LIVER_AT])
    assert np.array_equal(beside.mask("kidney_left"), cap)
    assert phnet.correct(scan, beside, "liver", add=[(35, 6, 8)]).mask("liver")[cap].mean() > 0.8


def test_a_stroke_adds_what_it_runs_through(scan):
    stroke = [Click((r, 6, 8), True) for r in range(12, 37, 2)]
    empty = np.zeros(scan.voxels.shape, bool)
    edit = edit_for(scan, Volume(empty[:1, :1, :1], scan.ijk_to_ras), stroke)
    assert dice(after(empty, edit), ball(scan, "liver")) > 0.9


@pytest.mark.parametrize("order", phantoms.AXIS_ORDERS[5::14])
def test_the_axis_order_changes_nothing(scan, order):
    stored = phantoms.stored_as(scan, *order)
    plain, other = (
        phnet.correct(one, labelled(one), "liver", add=[(25, 7, 9)]) for one in (scan, stored)
    )
    assert np.array_equal(phantoms.in_ras_order(plain), phantoms.in_ras_order(other))


@pytest.mark.parametrize(
    ("size", "spacing"), [((120, 100, 90), (0.8, 0.8, 0.8)), ((20, 90, 90), (5, 1, 1))]
)
def test_oblique_scans_of_any_spacing(size, spacing):
    axes = np.array([[0.8, -0.6, 0], [0.6, 0.8, 0], [0, 0, 1]])
    scan = phantoms.phantom(size, spacing, axes)
    result = phnet.correct(scan, labelled(scan), "liver", add=[LIVER_AT])
    assert dice(result.mask("liver"), ball(scan, "liver")) > 0.88


@pytest.mark.parametrize("scale", [1e-3, 40])
def test_an_mr_in_any_units(scan, scale):
    noise = np.random.default_rng(0).normal(0, 15, scan.voxels.shape)
    voxels = (scan.voxels.clip(-300) + 400 + noise) * scale
    voxels[0, 0] = np.nan
    mr = Volume(voxels, scan.ijk_to_ras)
    result = phnet.correct(mr, labelled(mr), "liver", add=[LIVER_AT])
    assert dice(result.mask("liver"), ball(scan, "liver")) > 0.9


def test_a_scan_of_one_slice(scan):
    thin = scan.cropped((slice(24, 25), slice(None), slice(None)))
    result = phnet.correct(thin, labelled(thin), "liver", add=[(24, 6, 9)])
    assert dice(result.mask("liver"), ball(thin, "liver")) > 0.8


def test_a_real_spleen_comes_back_and_clipping_changes_nothing(sample, sample_result):
    spleen = sample_result.mask("spleen")
    k, j, i = np.median(np.argwhere(spleen), axis=0)
    click = (sample.ijk_to_ras @ (i, j, k, 1))[:3]
    clipped = Volume(sample.voxels.clip(-125, 275), sample.ijk_to_ras)
    plain, other = (
        phnet.correct(one, sample_result.only(["liver"]), organ_named("spleen", 7), add=[click])
        for one in (sample, clipped)
    )
    assert dice(plain.mask("spleen"), spleen) > 0.8
    assert np.array_equal(plain.voxels, other.voxels)


@pytest.mark.parametrize(
    ("organ", "clicks", "message"),
    [
        ("liver", {}, "at least one click"),
        ("liver", {"add": [(500, 0, 0)]}, "500,0,0 is outside the scan, .* R -60.0 to 60.0, A"),
        ("liver", {"add": [(np.nan, 0, 0)]}, "outside the scan"),
        ("liver", {"add": (1, 2, 3)}, "three numbers"),
        ("liver", {"add": [(1, 2, 3)], "remove": [(1, 2, 3)]}, "both"),
        ("livre", {"add": [(1, 2, 3)]}, "no organ 'livre'"),
        (organ_named("cyst", 5), {"add": [(1, 2, 3)]}, "is taken"),
    ],
)
def test_mistakes_are_named(scan, organ, clicks, message):
    with pytest.raises(phnet.PHNetError, match=message):
        phnet.correct(scan, labelled(scan), organ, **clicks)


def test_a_segmenter_is_no_corrector():
    with pytest.raises(phnet.PHNetError, match="no corrector"):
        Corrector(phantoms.threshold_model())


@given(st.integers(0, 10**6), st.floats(0.5, 9))
def test_a_mask_looks_the_same_however_it_is_cropped(seed, pixel_mm):
    random, whole = np.random.default_rng(seed), Volume(np.zeros((40, 60, 60), bool), np.eye(4))
    starts = random.integers(0, 25, 3)
    box = tuple(map(slice, starts, starts + random.integers(1, 15, 3)))
    whole.voxels[box] = True
    view = whole.grid.derived((4, 8, 8), np.eye(3) * pixel_mm, random.uniform(-20, 30, 3))
    wide, tight = (sampled(mask, view, continued=False) for mask in (whole, whole.cropped(box)))
    assert np.allclose(tight, wide, atol=1e-4)
