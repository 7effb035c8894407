import csv
import json
import shutil

import nibabel
import numpy as np
import pytest
import SimpleITK

from dicom_phantoms import EVEN, save, slices
from phantoms import phantom, save_nifti, threshold_model
from phnet.cli.main import main
from phnet.model.file import save_model


@pytest.fixture
def cohort(tmp_path):
    folder = tmp_path / "cohort"
    for name in ("a/ct.nii.gz", "b/ct.nii.gz", "=1+1.nii", "007.nii"):
        save_nifti(phantom((50, 42, 24), (2.4, 2.4, 3)), folder / name)
    SimpleITK.WriteImage(SimpleITK.ReadImage(folder / "a/ct.nii.gz"), folder / "a/ct.nrrd")
    save(slices(), folder / "c/venous")
    save(slices(EVEN[:2], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), folder / "c/scout")
    (folder / "notes.txt").write_text("not a scan")
    (folder / "b/._ct.nii.gz").write_text("from macOS")
    return folder


@pytest.fixture
def segment(command, threshold_file, tmp_path):
    def run(*arguments, model=threshold_file):
        return command(main, "segment", *arguments, "-o", tmp_path / "out", "--model", model)

    return run


def results(folder):
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return sorted(name for name in names if ".phnet" not in name)


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_a_tree_is_mirrored_without_collisions_and_measured_in_one_table(segment, cohort, tmp_path):
    status, output, progress = segment(cohort, "--stats", tmp_path / "all.csv")
    assert (status, output) == (0, "7 scans, 6 done, 1 skipped.\n")
    assert "[7/7]" in progress
    stems = "007", "=1+1", "a/ct_nii_gz", "a/ct_nrrd", "b/ct", "c/venous"
    assert results(tmp_path / "out") == [f"{stem}.nii.gz" for stem in stems]
    livers = {
        r["scan"]: float(r["volume_ml"])
        for r in table(tmp_path / "all.csv")
        if r["organ"] == "liver"
    }
    assert list(livers) == [
        "'007.nii",
        "'=1+1.nii",
        "a/ct.nii.gz",
        "a/ct.nrrd",
        "b/ct.nii.gz",
        "c/venous",
    ]
    assert list(livers.values()) == pytest.approx([4 / 3 * np.pi * 1.8**3] * 6, rel=0.04)


def test_one_bad_scan_does_not_stop_the_rest(segment, cohort, tmp_path):
    (cohort / "a/ct.nrrd").write_text("damaged")
    status, output, _ = segment(cohort / "a", cohort / "b", cohort / "gone.nii", cohort / "c/scout")
    assert status == 1
    assert "2 done, 3 failed" in output
    assert all(f"{name}: failed" in output for name in ("a/ct.nrrd", "gone.nii", "c/scout"))
    assert results(tmp_path / "out") == ["a/ct_nii_gz.nii.gz", "b/ct.nii.gz"]


def test_running_again_keeps_results_and_says_which_are_outdated(segment, cohort, tmp_path):
    arguments, out = (cohort, "--stats", tmp_path / "all.json"), tmp_path / "out"
    segment(*arguments)
    first = json.loads((tmp_path / "all.json").read_text())
    (out / "b/ct.nii.gz").unlink()
    status, output, _ = segment(*arguments)
    assert (status, output) == (0, "7 scans, 5 kept, 1 done, 1 skipped.\n")
    assert json.loads((tmp_path / "all.json").read_text()) == first

    save_nifti(phantom(), cohort / "007.nii")
    (out / "b/ct.nii.gz").write_text("corrected by hand")
    shutil.rmtree(out / "c/.phnet")
    before = {name: (out / name).read_bytes() for name in results(out)}
    status, output, _ = segment(*arguments)
    assert status == 1
    for text in (
        "007.nii.gz came from another scan",
        "ct.nii.gz has been edited",
        "unknown origin",
    ):
        assert text in output
    other = threshold_model()
    other.network.head.bias += 1
    save_model(other, tmp_path / "other.safetensors")
    output = segment(cohort, "--series", "2", model=tmp_path / "other.safetensors")[1]
    assert "ct_nrrd.nii.gz came from another model and other options" in output
    assert {name: (out / name).read_bytes() for name in results(out)} == before
    assert segment(*arguments, "--overwrite")[:2] == (0, "7 scans, 6 done, 1 skipped.\n")


def test_a_detached_header_is_known_by_the_voxels_that_it_names(segment, cohort, tmp_path):
    header, raw = tmp_path / "ct.mhd", tmp_path / "voxels.raw"
    SimpleITK.WriteImage(SimpleITK.ReadImage(cohort / "007.nii"), header)
    header.write_text(header.read_text().replace("ct.raw", raw.name))
    (tmp_path / "ct.raw").rename(raw)
    segment(header)
    (tmp_path / "ct.txt").write_text("notes")
    assert "1 kept" in segment(header)[1]
    raw.write_bytes(bytes(raw.stat().st_size))
    assert "came from another scan" in segment(header)[1]


def test_a_table_that_is_not_ours_is_kept(segment, cohort, tmp_path):
    segment(cohort / "b", "--stats", tmp_path / "all.csv")
    (tmp_path / "all.csv").write_text("with my notes")
    assert segment(cohort / "b", "--stats", tmp_path / "all.csv")[0] == 2
    assert (tmp_path / "all.csv").read_text() == "with my notes"


def test_shards_share_the_cohort_out(segment, cohort, tmp_path):
    for part in (1, 2, 3):
        assert segment(cohort, "--shard", f"{part}/3", "--stats", tmp_path / "all.csv")[0] == 0
    scans = [row["scan"] for path in tmp_path.glob("all.?-of-3.csv") for row in table(path)]
    assert "6 kept" in segment(cohort, "--stats", tmp_path / "all.csv")[1]
    assert sorted(scans) == sorted(row["scan"] for row in table(tmp_path / "all.csv"))


def test_results_inside_the_tree_are_not_taken_for_scans(command, cohort, threshold_file):
    arguments = "segment", cohort / "a", "-o", cohort / "a/masks", "--model", threshold_file
    assert [command(main, *arguments)[1] for _ in range(2)] == [
        "2 scans, 2 done.\n",
        "2 scans, 2 kept.\n",
    ]


def test_one_file_an_organ(segment, cohort, tmp_path):
    for options in ((), ("--overwrite",)):
        assert segment(cohort / "b/ct.nii.gz", "--format", "organs", *options)[0] == 0
    assert results(tmp_path / "out") == ["ct/kidney_left.nii.gz", "ct/liver.nii.gz"]
    kidney = nibabel.load(tmp_path / "out/ct/kidney_left.nii.gz")
    centre = nibabel.affines.apply_affine(
        kidney.affine, np.argwhere(kidney.get_fdata() == 1).mean(0)
    )
    assert centre == pytest.approx((-26, -8, -10), abs=0.5)


@pytest.mark.parametrize("format", ["seg.dcm", "rtstruct.dcm"])
def test_dicom_goes_to_dicom(segment, cohort, tmp_path, format):
    shutil.make_archive(cohort / "c/zipped", "zip", cohort / "c/venous")
    assert segment(cohort / "c", "--format", format)[0] == 0
    assert results(tmp_path / "out") == [f"venous.{format}", f"zipped.{format}"]


def test_a_scan_in_an_output_folder_among_the_inputs_is_never_replaced(command, cohort):
    later = save_nifti(phantom(), cohort / "b/followup/ct.nii.gz")
    before = later.read_bytes()
    assert command(main, "segment", cohort / "b", "-o", later.parent, "--overwrite")[0] == 2
    assert later.read_bytes() == before


def test_a_series_in_two_folders_is_one_scan_and_its_copy_another(segment, tmp_path):
    images = slices()
    for name, part in {"cd/1": images[:21], "cd/2": images[21:]}.items():
        save(part, tmp_path / name)
    save(slices(), tmp_path / "cd/3")
    shutil.copytree(tmp_path / "cd/3", tmp_path / "cd/4")
    assert segment(tmp_path / "cd", "--stats", tmp_path / "all.csv")[1] == "3 scans, 3 done.\n"
    assert {row["status"] for row in table(tmp_path / "all.csv")} == {"whole"}


def test_a_folder_of_organs_never_mixes_two_results(segment, cohort, tmp_path):
    save_nifti(phantom(), tmp_path / "out/ct/spleen.nii.gz")
    status, output, _ = segment(cohort / "b/ct.nii.gz", "--format", "organs", "--overwrite")
    assert (status, results(tmp_path / "out")) == (1, ["ct/spleen.nii.gz"])
    assert "also holds spleen.nii.gz" in output
