import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from safetensors import safe_open
from scipy.spatial.transform import Rotation

from phantoms import ORGANS, TINY, ball, dice, phantom, save_nifti, stored_as, threshold_model
from phnet import Model, PHNetError, Volume, load_model, segment
from phnet.cli.main import main
from phnet.inference.prepare import prepare
from phnet.model.description import Description, Recipe, Stage
from phnet.model.file import save_model
from phnet.organs import organ_named

OBLIQUE = Rotation.from_euler("xyz", (25, -15, 40), degrees=True).as_matrix()
WINDOW = (-1000, 1000)


def second_channel_model(window=None):
    """The hand-set model, which now looks at its second channel alone."""
    one = threshold_model()
    stage = Stage(TINY, replace(one.stage.recipe, more_windows_hu=(WINDOW,)), window)
    model = Model.untrained(Description(("CT", "venous"), (stage,), ORGANS))
    weights, entry = one.networks.state_dict(), "0.encoder.0.0.conv.weight"
    weights[entry] = torch.cat([0 * weights[entry], weights[entry]], dim=1)
    model.networks.load_state_dict(weights)
    return model


def plain(scan):
    """The body without its balls."""
    return Volume(np.where(scan.voxels == -1000, scan.voxels, 0), scan.ijk_to_ras)


def assert_balls_found(result):
    assert all(dice(result.mask(o.name), ball(result, o.name)) > 0.93 for o in ORGANS)


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    save_model(second_channel_model(), path := tmp_path_factory.mktemp("two") / "m.safetensors")
    return path


@pytest.mark.parametrize("scan_axes", [None, OBLIQUE], ids=["straight scan", "oblique scan"])
@pytest.mark.parametrize("channel_axes", [None, OBLIQUE], ids=["straight", "oblique"])
def test_a_channel_may_lie_on_any_grid(scan_axes, channel_axes):
    scan = plain(phantom((64, 60, 40), (2, 2, 2.5), scan_axes))
    channel = stored_as(phantom((70, 66, 60), (1.7, 1.8, 1.6), channel_axes), (2, 0, 1), (1, 0, 1))
    assert_balls_found(segment(scan, second_channel_model(), channels=[channel]))


def test_slabs_tiles_and_ensembles_see_every_channel():
    channel = phantom((50, 42, 48), (2.4, 2.4, 2))
    whole, tiled = second_channel_model(), second_channel_model((16, 32, 32))
    for model, memory_mb in ((whole, 1), (tiled, None), ([whole, tiled], None)):
        assert_balls_found(segment(plain(channel), model, channels=[channel], memory_mb=memory_mb))


@torch.inference_mode()
def test_streaming_several_channels_is_one_pass():
    torch.manual_seed(0)
    network, x = replace(TINY, planar_levels=1).build(3, 4).eval(), torch.rand(1, 3, 10, 9, 11)
    runs = list(network.stream(x))
    assert len(runs) > 1
    assert torch.allclose(torch.cat(runs, dim=2), network(x), atol=1e-5)


def test_each_channel_has_its_own_scale_and_is_zero_where_it_ends():
    scan = phantom((50, 42, 20), (2, 2, 3))
    lower_half = Volume(scan.voxels[:10] * 7.0 + 9000, scan.ijk_to_ras)
    recipe = Recipe((3, 2, 2), WINDOW, more_windows_hu=(WINDOW, None))
    first, same, scored = prepare(scan, recipe, [scan, lower_half]).voxels
    assert np.array_equal(first, same)
    assert (scored[:10].mean(), scored[:10].std()) == pytest.approx((0, 1), abs=0.01)
    assert not scored[10:].any()


def test_an_ensemble_matches_organs_however_they_are_spelt():
    other = threshold_model((organ_named("Liver", 1), organ_named("Left Kidney", 2)))
    assert_balls_found(segment(phantom(), [threshold_model(), other]))


def test_a_corrector_has_free_channels_and_does_not_segment(tmp_path):
    stages = (Stage(TINY, Recipe((1, 1, 1), None)),)
    description = Description(("scan", "mask", "clicks"), stages, ORGANS[:1], kind="corrector")
    save_model(Model.untrained(description), tmp_path / "m.safetensors")
    with pytest.raises(PHNetError, match="corrects a mask"):
        segment(phantom(), load_model(tmp_path / "m.safetensors"))
    with pytest.raises(ValueError, match="more_windows_hu needs 2"):
        replace(description, kind="segmenter")
    with pytest.raises(ValueError, match="1 to 16 channels"):
        replace(description, channels=("scan",) * 17)


def test_a_file_of_format_1_gives_the_mask_that_it_gave_and_is_saved_in_todays(
    root, tmp_path, monkeypatch
):
    """Both files were written by release 0.1.0, in fp32."""
    monkeypatch.setattr("phnet.inference.run.fastest_dtype", lambda device: torch.float32)
    folder = root / "Testing" / "engine" / "format_1"
    model = load_model(folder / "model.safetensors")
    assert model.description.format_version == 1
    result = segment(phantom((50, 42, 24), (2.4, 2.4, 3)), model)
    then = np.asarray(nibabel.load(folder / "mask.nii.gz").dataobj).T
    assert np.array_equal(result.voxels, then)
    save_model(model, tmp_path / "m.safetensors")
    with safe_open(tmp_path / "m.safetensors", "pt") as file:
        assert json.loads(file.metadata()["phnet"])["format_version"] == 3


@pytest.fixture
def run(command, model_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan = phantom((50, 42, 24), (2.4, 2.4, 3))
    for case in "ab":
        save_nifti(plain(scan), tmp_path / f"in/{case}_0000.nii.gz")
        save_nifti(scan, tmp_path / f"in/{case}_0001.nii.gz")
    save_nifti(Volume(scan.voxels, scan.ijk_to_ras + 500 * np.eye(4, k=3)), tmp_path / "far.nii")
    return lambda text: command(main, "segment", *text.split(), "--model", model_file)


def liver_ml(path):
    image = nibabel.load(path)
    return (image.get_fdata() == 5).sum() * np.prod(image.header.get_zooms()) / 1000


@pytest.mark.parametrize(("out", "written"), [("a.nii", "a.nii"), ("out", "out/a_0000.nii.gz")])
def test_the_command_takes_a_channel(run, out, written):
    assert run(f"in/a_0000.nii.gz --channel in/a_0001.nii.gz -o {out}")[0] == 0
    assert liver_ml(written) == pytest.approx(4 / 3 * np.pi * 1.8**3, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "causes"),
    [
        ("in/a_0000.nii.gz -o a.nii", ("as channels: venous", "given: 0")),
        ("in/a_0000.nii.gz -o a.nii --channel far.nii --channel far.nii", ("venous", "given: 2")),
        ("in/a_0000.nii.gz -o a.nii --channel far.nii", ("does not overlap", "venous")),
        ("in/a_0000.nii.gz -o far.nii --channel far.nii --overwrite", ("is an input",)),
        ("in -o out --channel far.nii", ("for one scan", "CASE_0001")),
    ],
)
def test_a_wrong_channel_is_explained(run, arguments, causes):
    status, _, errors = run(arguments)
    assert status == 2
    assert all(cause in errors for cause in causes)


def test_a_file_with_a_fourth_axis_holds_the_channels(run):
    images = [nibabel.load(f"in/a_000{n}.nii.gz") for n in (0, 1, 1)]
    for count in (2, 3):
        nibabel.save(nibabel.concat_images(images[:count]), f"{count}.nii.gz")
    assert run("2.nii.gz -o a.nii")[0] == 0
    assert liver_ml("a.nii") == pytest.approx(4 / 3 * np.pi * 1.8**3, rel=0.05)
    assert "venous. Channels given: 2" in run("3.nii.gz -o b.nii")[2]


def test_a_batch_pairs_numbered_files_and_notices_a_changed_channel(run, tmp_path):
    assert run("in -o out")[:2] == (0, "2 scans, 2 done.\n")
    assert liver_ml("out/b.nii.gz") == pytest.approx(4 / 3 * np.pi * 1.8**3, rel=0.05)
    save_nifti(phantom(), tmp_path / "in/b_0001.nii.gz")
    save_nifti(phantom(), tmp_path / "in/c_0000.nii.gz")
    status, output, _ = run("in -o out")
    assert status == 1
    assert "1 kept, 1 outdated, 1 failed" in output
    assert "venous. Channels given: 0. In a batch" in output
