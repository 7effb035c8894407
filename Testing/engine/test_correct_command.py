"""`phnet correct`."""

import numpy as np
import pytest

import phantoms
import phnet
from phantoms import ORGANS, ball, dice
from phnet.cli.main import main
from phnet.cli.places import millimetres_in
from phnet.io import write_export
from phnet.io.export import Export
from phnet.volume import Segmentation, Volume

SCAN = phantoms.phantom()
LIVER, KIDNEY = ball(SCAN, "liver"), ball(SCAN, "kidney_left")
HALF = LIVER & (phantoms.ras_of_voxels(SCAN)[..., 0] < 24)
ON_LIVER = "--add=33,6,8"


@pytest.fixture
def correct(command, phantom_file, tmp_path):
    """Runs the command on a file, or on labels that are saved without names."""

    def run(mask, *options, output="out.nii.gz"):
        if isinstance(mask, np.ndarray):
            volume = Volume(mask.astype(np.uint8), SCAN.ijk_to_ras)
            mask = phantoms.save_nifti(volume, tmp_path / "mask.nii.gz")
        return command(main, "correct", phantom_file, mask, "-o", tmp_path / output, *options)

    return run


@pytest.mark.parametrize(
    ("given", "options", "label"),
    [
        (5 * HALF + 3 * KIDNEY, ["--organ", "liver"], 5),
        (3 * KIDNEY, ["--organ", "Liver"], 5),
        (9 * HALF + 5 * KIDNEY, ["--organ", "label_9"], 9),
        (1 * HALF, ["--organ", "liver"], 1),
        (255 * HALF, ["--organ", "my lesion"], 255),
        (1 * KIDNEY, ["--organ", "liver", "--model", "abdomen"], 5),
        (1 * KIDNEY, ["--organ", "cyst", "--new"], 2),
        (0 * KIDNEY, ["--organ", "liver"], 5),
    ],
)
def test_a_plain_label_map_keeps_its_values(correct, tmp_path, given, options, label):
    status, output, errors = correct(given, *options, ON_LIVER)
    assert (status, errors) == (0, "")
    assert f"label {label}," in output
    labels = phnet.read_volume(tmp_path / "out.nii.gz").voxels
    assert dice(labels == label, LIVER) > 0.9
    assert np.array_equal(labels[labels != label], given[labels != label])


def test_the_model_names_the_values(correct, tmp_path, threshold_file):
    options = "--organ", "left kidney", "--model", threshold_file, "--add", "-26,-8,-10"
    assert correct(5 * LIVER, *options)[0] == 0
    assert dice(phnet.read_volume(tmp_path / "out.nii.gz").voxels == 200, KIDNEY) > 0.9


def test_an_overlapping_segment_of_a_cropped_file_is_kept(correct, tmp_path):
    box = (slice(10, 36), slice(10, 70), slice(8, 60))
    layers = tuple(
        Segmentation((organ.label * mask).astype(np.uint8), SCAN.ijk_to_ras, (organ,)).cropped(box)
        for organ, mask in zip(ORGANS, (HALF, LIVER), strict=True)
    )
    file = tmp_path / "in.seg.nrrd"
    write_export(Export(layers), file, None, False)
    assert correct(file, "--organ", "liver", ON_LIVER, output="out.seg.nrrd")[0] == 0
    first, second = phnet.read_layers(tmp_path / "out.seg.nrrd")
    assert dice(first.mask("liver"), LIVER) > 0.9
    assert np.array_equal(second.mask("kidney_left"), LIVER)


@pytest.mark.parametrize(
    ("options", "output", "message"),
    [
        (["--organ", "liver"], "out.nii.gz", "at least one click"),
        (["--organ", "liver", "--add=1,2"], "out.nii.gz", "three numbers"),
        (["--organ", "liver", "--remove=1,2,inf"], "out.nii.gz", "three numbers"),
        (["--organ", "liver", "--add=900,0,0"], "out.nii.gz", "outside the scan"),
        (["--organ", "livre", ON_LIVER], "out.nii.gz", "no organ 'livre'"),
        (["--organ", "label_300", ON_LIVER], "out.nii.gz", "1 to 255"),
        (["--organ", "liver", ON_LIVER], "out.png", "must end in"),
        (["--organ", "liver", ON_LIVER], "out.seg.dcm", "must be DICOM"),
        (["--organ", "liver", ON_LIVER, "--overwrite"], "mask.nii.gz", "is an input"),
    ],
)
def test_a_mistake_gets_one_message_and_no_file(correct, tmp_path, options, output, message):
    status, _, errors = correct(5 * HALF, *options, output=output)
    assert status == 2
    assert message in errors
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mask.nii.gz", "scan.nii.gz"]


def test_another_scans_mask_is_refused(correct, tmp_path):
    other = phantoms.phantom((40, 32, 24), (3, 3, 3))
    mask = Volume(5 * ball(other, "liver").astype(np.uint8), other.ijk_to_ras)
    file = phantoms.save_nifti(mask, tmp_path / "other.nii.gz")
    status, _, errors = correct(file, "--organ", "liver", ON_LIVER)
    assert status == 2
    assert "grids differ" in errors


def test_a_map_that_the_default_model_cannot_have_made_is_not_guessed_at(correct, tmp_path):
    status, _, errors = correct(6 * HALF + 11 * KIDNEY, "--organ", "liver", ON_LIVER)
    assert (status, "[11]" in errors) == (2, True)
    assert correct(5 * HALF + 2 * KIDNEY, "--organ", "liver", ON_LIVER, output="a.seg.nrrd")[0] == 0
    (layer,) = phnet.read_layers(tmp_path / "a.seg.nrrd")
    assert [organ.name for organ in layer.organs] == ["label_2", "liver"]


@pytest.mark.parametrize("mark", ["done", "own"])
def test_a_done_or_own_segment_never_gives_way_and_keeps_its_mark(correct, tmp_path, mark):
    labels, file = (5 * HALF + 200 * KIDNEY).astype(np.uint8), tmp_path / "in.seg.nrrd"
    phnet.write_segmentation(Segmentation(labels, SCAN.ijk_to_ras, ORGANS, **{mark: {200}}), file)
    status, _, errors = correct(file, "--organ", "liver", "--add=-26,-8,-10")
    assert (status, "lies in kidney_left" in errors) == (2, True)
    assert correct(file, "--organ", "liver", ON_LIVER, output="out.seg.nrrd")[0] == 0
    (layer,) = phnet.read_layers(tmp_path / "out.seg.nrrd")
    assert {"done": layer.done, "own": layer.own} == {"done": set(), "own": set()} | {mark: {200}}


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("24 -6 8", [24, -6, 8]),
        ("(L 24.0, A 6.0, I 8.5)", [-24, 6, -8.5]),
        ("[r1; p2; s3e1]", [1, -2, 30]),
        ("A 1, R 2, S 3", []),
        ("1,2,inf", []),
    ],
)
def test_places_as_people_type_them(text, numbers):
    assert millimetres_in(text) == numbers
