"""Some organs, a region, and the doubt."""

import csv
import json

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from phantoms import BALLS, phantom, ras_of_voxels, save_nifti, stored_as, threshold_model
from phnet import PHNetError, Volume, measure, segment, segment_with_doubt
from phnet.cli.main import main
from phnet.inference import pipeline, run
from phnet.inference.doubt import Doubt
from phnet.volume import Region

OBLIQUE = Rotation.from_euler("xyz", (25, -15, 40), degrees=True).as_matrix()
SMALL = (50, 42, 24), (2.4, 2.4, 3)
# It holds all of the kidney, and the liver up to its middle.
LOW, HIGH = (-45.1, -30.1, -30.1), (24.1, 30.1, 30.1)


@pytest.fixture(scope="module")
def model():
    return threshold_model()


def within(volume, low, high):
    ras = ras_of_voxels(volume)
    return ((ras >= low) & (ras <= high)).all(axis=-1)


def distances(volume, centre):
    return np.linalg.norm(ras_of_voxels(volume) - centre, axis=-1)


def test_a_chosen_organ_is_as_in_the_full_result(model):
    scan = phantom(*SMALL)
    some = segment(scan, model, organs=["Left Kidney"])
    assert [organ.name for organ in some.organs] == ["kidney_left"]
    assert np.array_equal(some.voxels, 200 * segment(scan, model).mask("kidney_left"))


@pytest.mark.parametrize("axes", [None, OBLIQUE], ids=["straight", "oblique"])
def test_a_region_is_the_full_result_cut_to_the_box(model, axes):
    scan = stored_as(phantom((56, 50, 40), (2.4, 2.4, 3), axes), (1, 2, 0), (0, 1, 1))
    corners = (HIGH[0], LOW[1], HIGH[2]), (LOW[0], HIGH[1], LOW[2])
    result = segment(scan, model, region=corners)
    assert np.array_equal(result.voxels, segment(scan, model).voxels * within(scan, LOW, HIGH))
    assert [row.status for row in measure(scan, result)] == ["cut", "whole"]
    assert [row.status for row in measure(scan, result.only(["liver"]))] == ["cut"]


@pytest.mark.parametrize("degrees", [0, 8])
def test_the_network_sees_only_the_slices_around_a_region(model, monkeypatch, degrees):
    axes = Rotation.from_euler("x", degrees, degrees=True).as_matrix()
    scan, depths = phantom((40, 44, 200), (3, 3, 3), axes), []

    def run_model(model, prepared, *rest):
        depths.append(prepared.grid.shape[0])
        return run.run_model(model, prepared, *rest)

    monkeypatch.setattr(pipeline, "run_model", run_model)
    whole, part = segment(scan, model), segment(scan, model, region=(LOW, HIGH))
    assert depths[1] < depths[0] / 2
    assert np.array_equal(part.mask("liver"), whole.mask("liver") & within(scan, LOW, HIGH))
    assert part.mask("liver").any()


def test_a_region_in_the_air_beside_the_body_is_empty(model):
    scan = phantom((40, 32, 200), (3, 3, 3))
    scan.voxels[120:] = -1000
    result, doubt = segment_with_doubt(scan, model, region=((-9, -9, 280), (9, 9, 290)))
    assert not result.voxels.any()
    assert not doubt.on(scan.grid).voxels.any()


@given(st.tuples(*[st.floats(-90, 90)] * 3), st.tuples(*[st.integers(-12, 2)] * 3))
def test_a_region_holds_the_voxels_whose_centres_are_in_it(angles, low):
    scan = phantom(
        (9, 8, 7), (2, 3, 4), Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
    )
    low, high = np.add(low, 0.3), np.add(low, 11.3)
    held = Region.between([high, low]).holds(scan.grid)
    assert (within(scan, low, high) <= held).all()
    assert (held <= within(scan, low - 0.01, high + 0.01)).all()


def test_sharp_rims_are_no_places():
    scan = phantom()
    _, doubt = segment_with_doubt(scan, sure_model(), organs=["liver"])
    assert doubt.places == ()
    off_rim = np.abs(distances(scan, BALLS["liver"][0]) - BALLS["liver"][1]) > 6
    assert doubt.on(scan.grid).voxels[off_rim].max() == 0 < doubt.volume.voxels.max()


def sure_model():
    """Its liver's lead is 0.1 for each HU away from 100."""
    model = threshold_model()
    model.network.head.weight *= 2
    model.network.head.bias *= 2
    return model


@pytest.mark.parametrize("axes", [None, OBLIQUE], ids=["straight", "oblique"])
def test_thick_doubt_comes_first_and_lies_where_the_scan_is_unclear(axes):
    scan = stored_as(phantom((70, 66, 50), (1.8, 1.8, 2), axes), (2, 1, 0), (1, 0, 0))
    worst, second = (24, 6, 24), (24, 6, -8)
    scan.voxels[distances(scan, worst) < 9] = 101
    scan.voxels[distances(scan, second) < 9] = 108
    result, doubt = segment_with_doubt(scan, sure_model(), organs=["liver"])
    assert np.array_equal(result.voxels, segment(scan, sure_model(), organs=["liver"]).voxels)
    assert [place.organ for place in doubt.places] == ["liver"] * 2
    gaps = np.subtract([place.ras for place in doubt.places], [worst, second])
    assert np.linalg.norm(gaps, axis=1).max() < 9  # each is inside its blob
    fine = doubt.on(scan.grid).voxels
    for centre, lead in ((worst, 0.1), (second, 0.8)):
        expected = 255 * 2 / (1 + np.exp(lead))
        assert fine[distances(scan, centre) < 3].mean() == pytest.approx(expected, abs=20)


def test_a_long_blob_is_one_place():
    scan = phantom()
    ras = ras_of_voxels(scan)
    bar = (np.abs(ras[..., 0]) < 40) & (np.linalg.norm(ras[..., 1:] - (6, 24), axis=-1) < 9)
    scan.voxels[bar] = (103 + 2 * np.cos(ras[..., 0] / 4))[bar]
    _, doubt = segment_with_doubt(scan, sure_model(), organs=["liver"])
    assert len(doubt.places) == 1


def test_a_dropped_piece_and_an_organ_nearly_found_are_places():
    scan, stray = phantom(), (-20, 18, 20)
    scan.voxels[distances(scan, stray) < 10] = 200
    scan.voxels[scan.voxels == -200] = -97
    result, doubt = segment_with_doubt(scan, sure_model())
    assert not result.voxels[distances(scan, stray) < 10].any()
    assert [organ.name for organ in result.found()] == ["liver"]
    places = {place.organ: place.ras for place in reversed(doubt.places)}
    assert np.linalg.norm(np.subtract(places["liver"], stray)) < 10
    assert np.linalg.norm(np.subtract(places["kidney_left"], BALLS["kidney_left"][0])) < 12


def test_doubt_far_from_an_organ_that_was_found_is_left_out():
    scan, far = phantom(), (-20, 18, 20)
    scan.voxels[distances(scan, far) < 10] = 95
    _, doubt = segment_with_doubt(scan, sure_model(), organs=["liver"])
    assert not doubt.on(scan.grid).voxels[distances(scan, far) < 10].any()


@pytest.fixture
def cli(command, threshold_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_nifti(phantom(*SMALL), tmp_path / "in/ct.nii.gz")
    return lambda text, *more: command(
        main, "segment", *text.split(), *more, "--model", threshold_file
    )


def test_the_command_takes_organs_a_region_and_writes_the_doubt(cli, tmp_path):
    box = "(24.1, \N{MINUS SIGN}30.1, 30.1), (-45.1, 30.1, -30.1)"
    options = "in/ct.nii.gz -o a.nii --stats a.csv --uncertainty u.nii.gz"
    assert cli(options, "--region", box, "--organs", " Liver,")[0] == 0
    (row,) = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert (row["organ"], row["status"]) == ("liver", "cut")
    assert float(row["volume_ml"]) == pytest.approx(2 / 3 * np.pi * 1.8**3, rel=0.06)
    scan, image = phantom(*SMALL), nibabel.load("u.nii.gz")
    assert np.allclose(image.affine, scan.ijk_to_ras)
    doubt, inside = np.asarray(image.dataobj).T, within(scan, LOW, HIGH)
    assert doubt.dtype == np.uint8
    assert doubt[~inside].max() == 0 < doubt[inside].max()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o a.nii --organs liver,heart", "no organ 'heart'. The organs are: liver, kidney_left"),
        ("-o out --organs ,", "No organ is chosen"),
        ("-o a.nii --region 1,2,3", "R0,A0,S0,R1,A1,S1"),
        ("-o a.nii --region 1,2,3,4,5,x", "R0,A0,S0,R1,A1,S1"),
        ("-o a.nii --region 1,2,3,4,2,6", "must differ"),
        ("-o a.nii --region 1,2,3,4,5,nan", "two opposite corners"),
        ("-o a.nii --region -9,-9,100,9,9,200", "S -36.0 to 36.0"),
        ("-o a.nii --channel in/ct.nii.gz", "no further channel"),
        ("-o a.nii --uncertainty u.png", ".nii.gz"),
        ("-o a.nii --uncertainty in/../A.nii --overwrite", "two outputs"),
        ("-o a.nii --uncertainty in/ct.nii.gz --overwrite", "is an input"),
        ("-o out --uncertainty u.nii", "a folder too"),
        ("-o out --uncertainty out", "two outputs"),
        ("-o out --uncertainty in --overwrite", "is an input"),
    ],
)
def test_a_wrong_choice_gets_one_message_and_writes_nothing(cli, tmp_path, options, cause):
    status, _, errors = cli(f"in/ct.nii.gz {options}")
    assert (status, len(errors.splitlines())) == (2, 1)
    assert cause in errors
    assert [path.name for path in tmp_path.rglob("*")] == ["in", "ct.nii.gz"]


def test_a_detached_headers_voxels_are_an_input_and_its_namesakes_are_not(cli, tmp_path):
    SimpleITK.WriteImage(SimpleITK.ReadImage("in/ct.nii.gz"), "ct.mhd")
    assert [cli("ct.mhd -o ct.nii --overwrite")[0] for _ in range(2)] == [0, 0]
    header = tmp_path / "ct.mhd"
    header.write_text(header.read_text().replace("ct.raw", "ct.nii"))
    assert "is an input" in cli("ct.mhd -o ct.nii --overwrite")[2]


def test_a_batch_notices_its_options_and_adds_missing_doubt(cli, tmp_path):
    assert cli("in -o out")[1] == "1 scans, 1 done.\n"
    record = json.loads((tmp_path / "out/.phnet/ct.nii.gz.json").read_text())
    assert record["origin"]["options"] == "series=None"  # as release 0.1.0 wrote it
    assert "1 kept" in cli("in -o out --organs kidney_left,liver")[1]
    for options in ("--organs liver", "--region 0,0,0,9,9,9"):
        assert "other options" in cli(f"in -o out {options}")[1]
    written = (tmp_path / "out/ct.nii.gz").stat().st_mtime_ns
    again = [cli("in -o out --uncertainty in/doubt")[1] for _ in range(2)]
    assert again == ["1 scans, 1 done.\n", "1 scans, 1 kept.\n"]
    assert nibabel.load("in/doubt/ct.nii.gz").get_fdata().max() > 100
    assert (tmp_path / "out/ct.nii.gz").stat().st_mtime_ns == written


def test_all_air_has_no_doubt(model):
    air = Volume(np.full((9, 9, 9), -1000, np.int16), np.eye(4))
    _, doubt = segment_with_doubt(air, sure_model())
    assert (doubt.places, doubt.on(air.grid).voxels.max()) == ((), 0)
    with pytest.raises(PHNetError, match="No organ is chosen"):
        segment(air, model, organs=[])


def test_doubt_on_a_tilted_scan_has_no_seams():
    """A slope, which linear interpolation keeps, and long enough to be done in several parts."""
    coarse = Volume(np.zeros((100, 40, 40), np.uint8), np.diag([2, 2, 2, 1]))
    coarse.voxels[:] = np.arange(100)[:, None, None] * 2 + 20
    scan = phantom((24, 24, 150), (1, 1, 1), Rotation.from_euler("x", 12, degrees=True).as_matrix())
    scan.ijk_to_ras[:3, 3] += 40, 40, 100
    expected = ras_of_voxels(scan)[..., 2] + 20
    assert np.abs(Doubt(coarse, ()).on(scan.grid).voxels - expected).max() < 0.51


def test_doubt_does_not_fade_at_a_tilted_scans_ends():
    scan = phantom(
        (30, 30, 40), (1, 1, 0.5), Rotation.from_euler("x", 12, degrees=True).as_matrix()
    )
    grid = scan.grid.respaced((3, 2, 2)).straightened()
    even = Volume(np.full(grid.shape, 200, np.uint8), grid.ijk_to_ras)
    assert (Doubt(even, ()).on(scan.grid).voxels == 200).all()
