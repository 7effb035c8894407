"""The real panel and .ui file, clicked as a user would."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import slicer

import host
from host import pythonqt
from host.packages import hiding_all_but
from phnet.io import WRITERS
from phnet.model.catalogue import bundled_models
from PHNetSegmentLib import installer


def segmentations():
    return slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def browse_to(panel, path):
    pythonqt.QFileDialog.answer = str(path)
    panel.ui.browseButton.click()


def test_without_a_scan_the_panel_says_what_to_do(open_panel, phantom_file):
    ui = open_panel().ui
    assert (ui.segmentButton.enabled, ui.statusLabel.text) == (False, "Load a CT to begin.")
    host.load_volume(phantom_file)
    assert (ui.segmentButton.enabled, ui.statusLabel.text) == (True, "")


def test_the_panel_follows_a_newly_loaded_scan_but_keeps_the_users_choice(open_panel, phantom_file):
    first, panel = host.load_volume(phantom_file), open_panel()
    second = host.load_volume(phantom_file)
    assert panel.ui.volumeSelector.currentNode() is second
    panel.ui.volumeSelector.setCurrentNode(first)
    panel.enter()
    assert panel.ui.volumeSelector.currentNode() is first


def test_one_click_segments_the_active_volume(open_panel, phantom_file, sample_file, sample_result):
    host.load_volume(phantom_file)
    volume = host.load_volume(sample_file)
    ui = open_panel().ui
    assert ui.volumeSelector.currentNode() is volume
    assert ui.modelSelector.currentText == "abdomen"
    assert "liver" in ui.cardLabel.text
    assert not ui.cancelButton.visible

    ui.segmentButton.click()
    assert segmentations() == []  # the click came back before the work was done
    assert (ui.segmentButton.enabled, ui.cancelButton.visible) == (False, True)
    shown = set()
    pythonqt.run_until(lambda: shown.add(ui.progressBar.value) or ui.segmentButton.enabled)
    assert any(0 < value < 100 for value in shown)
    assert ui.statusLabel.text.startswith(sample_result.summary())
    (node,) = segmentations()
    ours = sample_result.mask("liver").sum()
    assert host.segment_mask(node, "liver", volume).sum() == pytest.approx(ours, rel=1e-3)


def test_cancel_ends_the_worker_but_loses_no_click_and_segment_works_again(
    segment_in_panel, volume, sample_file, threshold_file
):
    panel, node = segment_in_panel()
    host.load_volume(sample_file)
    panel.models.choose(bundled_models()["abdomen"])
    panel.ui.segmentButton.click()
    pythonqt.run_until(lambda: panel.ui.progressBar.value > 0)
    click = panel.logic.startCorrection(node, "liver", [(24, 6, 17)], False)
    process = panel.logic.worker.process
    panel.ui.cancelButton.click()
    assert (panel.ui.statusLabel.text, panel.ui.segmentButton.enabled) == ("Cancelled.", True)
    pythonqt.run_until(lambda: process.poll() is not None)
    assert (process.returncode, segmentations()) == (0, [node])
    pythonqt.run_until(lambda: click.over)
    assert (click.summary, host.segment_at(node, (24, 6, 17))) == ("", [])

    panel.ui.volumeSelector.setCurrentNode(volume)
    panel.models.choose(threshold_file)
    panel.ui.segmentButton.click()
    pythonqt.run_until(lambda: panel.ui.segmentButton.enabled)
    assert len(segmentations()) == 2


def test_a_users_model_is_used_and_remembered(open_panel, phantom_file, threshold_file):
    host.load_volume(phantom_file)
    panel = open_panel()
    browse_to(panel, threshold_file)
    browse_to(panel, threshold_file)
    assert "Finds: liver, kidney_left" in panel.ui.cardLabel.text
    panel.ui.segmentButton.click()
    pythonqt.run_until(lambda: panel.ui.segmentButton.enabled)
    assert segmentations()[0].GetSegmentation().GetSegmentIDs() == ("liver", "kidney_left")
    for selector in (panel.ui.modelSelector, open_panel().ui.modelSelector):
        assert selector.findData(str(threshold_file)) == selector.count - 1 == len(bundled_models())


def test_a_file_that_is_no_model_is_explained_and_not_listed(open_panel, phantom_file):
    panel = open_panel()
    browse_to(panel, phantom_file)
    assert "no PHNetSegment model" in panel.ui.statusLabel.text
    assert panel.ui.modelSelector.count == len(bundled_models())


def test_cleanup_leaves_no_process(open_panel):
    panel = open_panel(warm=False)
    process = panel.logic.worker.process
    panel.cleanup()
    assert process.wait(60) == 0


@pytest.mark.parametrize("consent", [False, True])
def test_packages_are_installed_only_with_consent(open_panel, phantom_file, monkeypatch, consent):
    missing, calls = ["torch", "einops"], []
    torch_logic = SimpleNamespace(installTorch=lambda: calls.append("torch"))
    extension = SimpleNamespace(PyTorchUtilsLogic=lambda: torch_logic, __spec__=True)
    monkeypatch.setitem(sys.modules, "PyTorchUtils", extension)
    monkeypatch.setattr(
        installer, "missing_packages", lambda *needs: [] if len(calls) == 2 else missing
    )
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text: consent)
    monkeypatch.setattr(slicer.util, "pip_install", calls.append)
    host.load_volume(phantom_file)
    panel = open_panel(warm=False)
    assert panel.logic.worker is None
    panel.ui.segmentButton.click()
    einops = ["--no-deps", "--upgrade", "--target", str(installer.OWN_PACKAGES), "einops>=0.8"]
    assert calls == (["torch", einops] if consent else [])
    assert (panel.logic.job is not None) == consent


def test_without_the_pytorch_extension_the_panel_asks_for_it(open_panel, phantom_file, monkeypatch):
    monkeypatch.setattr(installer, "missing_packages", lambda *needs: ["torch"])
    host.load_volume(phantom_file)
    ui = open_panel().ui
    ui.segmentButton.click()
    assert "PyTorch extension" in ui.statusLabel.text
    assert ui.segmentButton.enabled


def test_the_stand_in_is_as_strict_as_pythonqt(open_panel):
    label = open_panel().ui.statusLabel
    with pytest.raises(TypeError):
        label.text()
    with pytest.raises(TypeError):
        label.setText(text="a")
    with pytest.raises(AttributeError):
        label.mine = 1


@pytest.mark.parametrize("format", installer.TO_EXPORT)
def test_what_is_installed_for_a_format_is_all_that_its_writer_needs(root, tmp_path, format):
    environment = os.environ | {"PYTHONPATH": hiding_all_but(installer.TO_EXPORT[format], tmp_path)}
    command = [sys.executable, "-c", f"import phnet.io.{WRITERS[format]}"]
    subprocess.run(command, cwd=root / "PHNetSegment", env=environment, check=True)


def test_a_failed_installation_says_what_to_do(open_panel, phantom_file, monkeypatch):
    def fail(arguments):
        raise subprocess.CalledProcessError(1, "pip")

    monkeypatch.setattr(installer, "missing_packages", lambda *needs: ["einops"])
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text: True)
    monkeypatch.setattr(slicer.util, "pip_install", fail)
    host.load_volume(phantom_file)
    ui = open_panel().ui
    pythonqt.press(ui.segmentButton)
    assert "einops could not be installed. Check the network" in ui.statusLabel.text
    assert ui.segmentButton.enabled
