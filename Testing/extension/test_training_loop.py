"""Saved cases, fine-tuning, and the whole story through the panel."""

import csv
import gzip
import hashlib

import nibabel
import numpy as np
import psutil
import pytest
import slicer

import host
from dicom_phantoms import GEOMETRIES, save, slices
from host import pythonqt
from host.editing import add_own_segment
from host.packages import hiding_all_but
from host.pythonqt import cells, click_cell, press
from phantoms import ORGANS, ball, dice, phantom, ras_of_voxels, save_nifti
from phnet import PHNetError, Segmentation, load_model, read_volume, segment
from phnet.cases import save_case
from phnet_train.data.dataset import open_dataset
from PHNetSegmentLib import installer, preferences
from PHNetSegmentLib.panel.organs import DONE


def groups(folder):
    with (folder / "groups.csv").open() as file:
        return {row["case"]: row["group"] for row in csv.DictReader(file)}


def save_liver(logic, volume, model, folder, **options):
    node = logic.segment(volume, model)
    logic.markDone(node, "liver")
    return node, logic.wait(logic.startSavingCase(node, folder, **options)).summary


def liver_dice(case, *models):
    scan, mask = (read_volume(case / name) for name in ("ct.nii.gz", "segmentations/liver.nii.gz"))
    return [100 * dice(segment(scan, load_model(m)).mask("liver"), mask.voxels > 0) for m in models]


def write_cases(folder, count):
    for n in range(count):
        scan = phantom((40, 32, 24), (3 + n / 10, 3 + n / 10, 3))
        labels = sum(organ.label * ball(scan, organ.name) for organ in ORGANS).astype(np.uint8)
        save_case(folder, scan, [Segmentation(labels, scan.ijk_to_ras, ORGANS)])
    return folder


def test_a_case_has_no_patient_detail_and_a_patients_scans_stay_together(
    logic, threshold_file, tmp_path
):
    folder = tmp_path / "cases"
    for geometry, patient in (("plain", "4711007"), ("uneven", "4711007"), ("tilted", "other")):
        files = save(slices(**GEOMETRIES[geometry], PatientID=patient), tmp_path / geometry)
        node, _ = save_liver(logic, volume := host.load_dicom(files), threshold_file, folder)
    first, second, third = groups(folder).values()
    assert first == second != third
    assert len({case.group for case in open_dataset(folder).cases("Tr")}) == 2
    assert hashlib.sha256(b"4711007").hexdigest()[:12] not in first
    details = "4711007", "rper", "venous", "19700101", "20200102", preferences.salt().decode()
    for path in (path for path in folder.rglob("*") if path.is_file()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        content += str(path.relative_to(folder)).encode()
        assert [detail for detail in details if detail.encode() in content] == []

    node.GetSegmentation().GetSegment("liver").SetName("liver of Prüfkörper")
    with pytest.raises(PHNetError, match="give the patient away"):
        logic.startSavingCase(node, folder)
    logic.markDone(node, "liver", False)
    add_own_segment(node, volume, "Prüfkörper's cyst", np.s_[1:3, 5:10, 5:15])
    logic.markDone(node, "Prüfkörper's cyst")
    with pytest.raises(PHNetError, match="give the patient away"):
        logic.startSavingCase(node, folder)


def test_a_tilted_scan_under_a_transform_is_saved_as_it_is_shown(logic, threshold_file, tmp_path):
    volume = host.load_dicom(save(slices(**GEOMETRIES["tilted and uneven"]), tmp_path / "ct"))
    middle = host.add_transform(volume).GetTransformToParent().TransformPoint((24, 6, 8))
    save_liver(logic, volume, threshold_file, tmp_path / "cases")
    (case,) = (tmp_path / "cases").glob("case_*")
    scan, liver = (
        nibabel.load(case / name) for name in ("ct.nii.gz", "segmentations/liver.nii.gz")
    )
    mask = liver.get_fdata() > 0
    assert np.allclose(scan.affine, liver.affine)
    assert dice(mask, scan.get_fdata() > 100) > 0.95
    centre = nibabel.affines.apply_affine(liver.affine, np.argwhere(mask).mean(axis=0))
    assert centre == pytest.approx(middle, abs=1)
    assert host.load_volume(case / "ct.nii.gz").GetImageData().GetDimensions() == scan.shape


def test_saving_again_updates_the_case_and_loses_no_organ(logic, volume, threshold_file, tmp_path):
    folder = tmp_path / "cases"
    slicer.util.arrayFromVolume(volume)[ball(phantom(), "kidney_left")] = 0
    with pytest.raises(PHNetError, match="Tick Done"):
        logic.startSavingCase(logic.segment(volume, threshold_file), folder)
    node, summary = save_liver(logic, volume, threshold_file, folder, patient="A 1")
    ((name, group),) = groups(folder).items()
    assert summary == f"Saved {name}, which holds liver."

    logic.markDone(node, "liver", False)
    logic.correct(node, "liver", remove=[(24, 6, 17)])
    logic.markDone(node, "liver")
    logic.wait(logic.startSavingCase(node, folder))
    later = logic.segment(volume, threshold_file)
    logic.markDone(later, "kidney_left")  # not found, and so confirmed as absent
    summary = logic.wait(logic.startSavingCase(later, folder)).summary
    assert summary == f"Updated {name}, which holds kidney_left, liver."
    assert groups(folder) == {name: group}
    assert sorted(path.name for path in folder.iterdir()) == [name, "groups.csv"]
    liver, kidney = (
        read_volume(folder / name / "segmentations" / f"{organ.name}.nii.gz") for organ in ORGANS
    )
    assert np.array_equal(liver.voxels, host.segment_mask(node, "liver", volume))
    assert not kidney.voxels.any()


@pytest.mark.parametrize("fault", ["kind", "layout", "groups"])
def test_a_folder_that_cannot_take_the_case_is_left_as_it_is(tmp_path, fault):
    folder, scan = write_cases(tmp_path / "cases", 1), phantom()
    if fault == "kind":
        scan.voxels[:] += 1000
    elif fault == "layout":
        (folder / "imagesTr").mkdir()
    else:
        (folder / "groups.csv").write_text("scan,patient\na,b\n")
    before = sorted(folder.rglob("*"))
    cause = {"kind": "are CT, and this one is MR", "layout": "another layout", "groups": "columns"}
    with pytest.raises(PHNetError, match=cause[fault]):
        save_case(
            folder, scan, [Segmentation(np.zeros_like(scan.voxels, "u1"), scan.ijk_to_ras, ORGANS)]
        )
    assert sorted(folder.rglob("*")) == before


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The temporary folder of the processes that start from now on, with Slicer's packages."""
    monkeypatch.setenv("PYTHONPATH", hiding_all_but(installer.TO_FINE_TUNE, tmp_path))
    (folder := tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("end", ["cancel", "crash"])
def test_stopped_fine_tuning_leaves_no_process_and_no_scan(
    open_panel, threshold_file, tmp_path, scratch, end
):
    preferences.remember_cases_folder(write_cases(tmp_path / "cases", 2))
    panel = open_panel()
    ui = panel.ui
    panel.models.choose(threshold_file)
    ui.trainingFold.collapsed = False
    press(ui.tuneButton)
    pythonqt.run_until(lambda: panel.logic.fineTuning.job.done or panel.logic.fineTuning.job.over)
    trainer = psutil.Process(panel.logic.fineTuning.runner.worker.process.pid)
    processes = [trainer, *trainer.children(recursive=True)]
    assert any(path.is_file() for path in scratch.glob("phnet*/**/*"))
    press(ui.tuneCancelButton) if end == "cancel" else trainer.kill()
    pythonqt.run_until(lambda: all(map(is_gone, processes)) and ui.tuneButton.enabled)
    assert ("Cancelled" if end == "cancel" else "stopped") in ui.tuneLabel.text
    assert (list(scratch.glob("phnet*")), preferences.own_models()) == ([], [])


def test_the_whole_story(segment_in_panel, open_panel, view, threshold_file, tmp_path, scratch):
    """The model calls a dark part of the liver kidney, and is unsure of a lump beside it."""
    scan, folder = phantom(), tmp_path / "cases"
    ras = ras_of_voxels(scan)
    scan.voxels[np.linalg.norm(ras - (24, -18, 8), axis=-1) < 8] = 99
    scan.voxels[ball(scan, "kidney_left")] = 0
    scan.voxels[dark := ball(scan, "liver") & (ras[..., 2] > 12)] = -200
    volume = host.load_volume(save_nifti(scan, tmp_path / "first.nii.gz"))
    panel, node = segment_in_panel()
    ui, place = panel.ui, (24.1, 6.1, 19.1)
    press(ui.nextButton)
    assert view.node.GetSliceOffset() == pytest.approx(8, abs=5)

    before = host.all_masks(node, volume)
    assert host.segment_at(node, place) == ["kidney_left"]
    click_cell(ui.organTable, 0, 0)
    press(ui.addButton)
    view.drag(place)
    host.settle(panel)
    after = host.all_masks(node, volume)
    assert host.segment_at(node, place) == ["liver"]
    assert host.segment_mask(node, "liver", volume)[dark].mean() > 0.3
    assert all(after[name] != before[name] for name in ("liver", "kidney_left"))
    press(ui.undoButton)
    assert host.all_masks(node, volume) == before
    press(ui.redoButton)
    assert host.all_masks(node, volume) == after

    ui.trainingFold.collapsed, pythonqt.QFileDialog.answer = False, str(folder)
    assert not ui.saveButton.enabled
    click_cell(ui.organTable, 0, DONE)
    press(ui.saveButton)
    host.settle(panel)
    (mask,) = folder.glob("*/segmentations/*")
    assert np.array_equal(read_volume(mask).voxels, host.segment_mask(node, "liver", volume))
    for n in (1, 2):
        other = phantom((60, 50, 30), (2 + n / 10, 2 + n / 10, 2.5))
        host.load_volume(save_nifti(other, tmp_path / f"{n}.nii.gz"))
        press(ui.segmentButton)
        host.settle(panel)
        for row in (0, 1):
            click_cell(ui.organTable, row, DONE)
        assert "All organs are done" in ui.hintLabel.text
        press(ui.saveButton)
        host.settle(panel)
    assert len(set(groups(folder).values())) == 3

    ui.minutesSpin.value, shown = 0.1, set()
    press(ui.tuneButton)
    trainer = panel.logic.fineTuning.runner.worker.process
    assert ui.segmentButton.enabled
    pythonqt.run_until(lambda: shown.add(ui.tuneProgressBar.value) or ui.tuneButton.enabled)
    assert "On the one case held back" in ui.tuneLabel.text
    assert any(0 < value < 100 for value in shown)
    old, new = next(row[1:] for row in cells(ui.diceTable) if row[0] == "liver")
    pythonqt.run_until(lambda: trainer.poll() is not None and not list(scratch.glob("phnet*")))

    (tuned,) = preferences.models_folder().iterdir()
    shown = pytest.approx([float(old[:-1]), float(new[:-1])], abs=0.2)
    assert shown in [liver_dice(case, threshold_file, tuned) for case in folder.glob("case_*")]
    assert (panel.models.path, ui.modelSelector.findText(tuned.stem) > 0) == (threshold_file, True)
    press(ui.useButton)
    press(ui.segmentButton)
    host.settle(panel)
    node = ui.segmentationSelector.currentNode()
    assert tuned.stem in node.GetName()
    liver = host.segment_mask(node, "liver", ui.volumeSelector.currentNode())
    assert dice(liver, segment(other, load_model(tuned)).mask("liver")) > 0.99
    open_panel.close(panel)
    assert open_panel().ui.modelSelector.findText(tuned.stem) > 0
