"""The panel after a run: the list, the mouse and keys, doubt, 3D, options and saved scenes."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import qt
import slicer
import torch
import vtk

import host
from dicom_phantoms import GEOMETRIES, save, slices
from host import application, pythonqt
from host.editing import add_own_segment, erase, paint
from host.pythonqt import cells, click_cell, press, type_key
from phantoms import ORGANS, ball, dice, phantom, save_nifti, threshold_model
from phnet import Segmentation, write_segmentation
from phnet.model.description import Accuracy, Card
from phnet.model.file import Model, save_model
from phnet.organs import organ_named
from phnet_train.data.dataset import open_dataset
from PHNetSegmentLib import doubt, notes
from PHNetSegmentLib.panel.organs import DONE, SHOW

LIVER = ball(phantom(), "liver")
TOP, IN_TOP = LIVER & (np.arange(40) >= 25)[:, None, None], (24.1, 6.1, 17.1)
LIVER_ML = 4 / 3 * np.pi * 1.8**3


def ticked(table, column):
    checked = qt.Qt.Checked
    return [table.item(row, column).checkState() == checked for row in range(table.rowCount)]


def test_the_list_and_the_table_follow_the_segments(segment_in_panel, volume):
    panel, node = segment_in_panel()
    ui, table = panel.ui, panel.ui.organTable
    assert [row[0] for row in cells(table)] == ["liver", "kidney_left"]
    assert table.item(0, 0).data(1).getRgb()[:3] == (225, 135, 70)
    _, ml, mean, extent = cells(ui.measureTable)[0]
    assert (float(ml), float(mean)) == pytest.approx((LIVER_ML, 200), rel=0.05)
    assert [float(mm) for mm in extent.split()[::2]] == pytest.approx([36] * 3, abs=2)
    assert cells(table)[0][1] == ml

    click_cell(table, 1, SHOW)
    assert not node.GetDisplayNode().GetSegmentVisibility("kidney_left")
    node.GetDisplayNode().SetSegmentVisibility("liver", False)
    erase(node, volume, "liver", TOP)
    add_own_segment(node, volume, "<b>cyst</b>", np.s_[:2, 10:20, 10:20])
    node.GetSegmentation().RemoveSegment("kidney_left")
    host.settle(panel)
    liver, kidney, cyst = (row[:2] for row in cells(table))
    assert float(liver[1]) == pytest.approx(float(ml) - TOP.sum() * 0.00288, abs=0.6)
    assert (kidney, cyst) == (["kidney_left", "not found"], ["<b>cyst</b>", "cut, 0.58"])
    assert ticked(table, SHOW) == [False, True, True]


def test_one_step_leads_and_the_rest_is_folded(open_panel, phantom_file, monkeypatch):
    samples = SimpleNamespace(downloadSample=lambda name: host.load_volume(phantom_file))
    monkeypatch.setitem(sys.modules, "SampleData", samples)
    panel = open_panel()

    def buttons():
        host.settle(panel)
        names = [name for name in vars(panel.ui) if name.endswith("Button")]
        return [name for name in names if getattr(panel.ui, name).visible]

    assert buttons() == ["sampleButton"]
    press(panel.ui.sampleButton)
    assert buttons() == ["segmentButton"]
    assert (
        f"Runs on the {'GPU' if torch.cuda.is_available() else 'CPU'}" in panel.ui.noticeLabel.text
    )


def test_a_sample_that_cannot_be_had_is_explained(open_panel, monkeypatch):
    monkeypatch.setitem(sys.modules, "SampleData", SimpleNamespace(downloadSample=lambda _: [][0]))
    ui = open_panel().ui
    press(ui.sampleButton)
    assert "Check the network" in ui.statusLabel.text


def test_the_mouse_and_the_keys_correct_the_picked_organ(segment_in_panel, volume, view):
    panel, node = segment_in_panel()
    ui, passed_on = panel.ui, []
    view.interactor.AddObserver("LeftButtonPressEvent", lambda *_: passed_on.append(1))
    erase(node, volume, "liver", TOP)
    before = host.all_masks(node, volume)
    view.drag(IN_TOP)
    type_key(panel.parent, "A")
    view.drag(IN_TOP, shift=True)  # which pans the view
    assert (panel.logic.job, len(passed_on), ui.addButton.checked) == (None, 2, True)
    view.drag(IN_TOP)
    host.settle(panel)
    assert (host.segment_at(node, IN_TOP), len(passed_on)) == (["liver"], 2)

    click_cell(ui.organTable, 1, 0)
    type_key(panel.parent, "X")
    assert "where kidney_left spills over" in ui.hintLabel.text
    stroke = [(-34 + mm, -8, -9) for mm in (0, 3, 6, 9, 12, 15)]
    view.drag(stroke[0], (-18, -8, -9))
    host.settle(panel)
    assert [host.segment_at(node, place) for place in stroke] == [[]] * 6
    after = host.all_masks(node, volume)
    for key in ("Z", "Ctrl+Z"):  # a stroke is one step
        type_key(panel.parent, key)
    assert (host.all_masks(node, volume), ui.undoButton.enabled) == (before, False)
    for key in ("Y", "Ctrl+Y", "D", "Esc"):
        type_key(panel.parent, key)
    assert host.all_masks(node, volume) == after
    assert ticked(ui.organTable, DONE) == [False, True]
    assert (ui.removeButton.checked, view.cursor) == (False, None)


def test_letters_belong_to_a_list_that_has_the_focus(segment_in_panel, volume):
    panel, node = segment_in_panel()
    ui, liver = panel.ui, node.GetSegmentation().GetSegment("liver")
    ui.optionsFold.collapsed = ui.exportFold.collapsed = False
    for widget in (ui.organChoices, ui.formatSelector):
        widget.setFocus()
        type_key(panel.parent, "D")
        assert not notes.is_done(liver)
    assert ui.formatSelector.currentText == "DICOM Segmentation"
    ui.organTable.setFocus()
    type_key(panel.parent, "D")
    assert notes.is_done(liver)

    ui.formatSelector.setFocus()
    press(ui.segmentButton)
    host.settle(panel)
    type_key(panel.parent, "A")
    assert ui.addButton.checked


def test_the_mouse_is_given_back(segment_in_panel, volume, view, phantom_file):
    panel, _ = segment_in_panel()
    interaction = host.logics["Application"].GetInteractionNode()
    for leave in (
        lambda: interaction.SetCurrentInteractionMode(interaction.AdjustWindowLevel),
        lambda: [application.modules.select(name) for name in ("SegmentEditor", "PHNetSegment")],
        lambda: host.load_volume(phantom_file),
    ):
        press(panel.ui.removeButton)
        assert view.cursor is not None
        leave()
        host.settle(panel)
        view.drag(IN_TOP)
        assert (view.cursor, panel.logic.job) == (None, None)


def test_the_segment_editor_gets_the_organ_and_its_edits_come_back(segment_in_panel, volume):
    panel, node = segment_in_panel()
    click_cell(panel.ui.organTable, 1, 0)
    press(panel.ui.editorButton)
    module = application.modules.widgets["SegmentEditor"]
    editor = pythonqt.unwrap(module.editor)
    assert application.modules.current is module
    assert (editor.node, editor.volume, editor.segment) == (node, volume, "kidney_left")
    editor.segment = "liver"
    paint(node, volume, "liver", np.s_[5:10, 10:30, 10:30])
    press(back := panel.review.hand_over.button)
    host.settle(panel)
    assert (panel.entered, back.isHidden(), panel.ui.organTable.currentRow()) == (True, True, 0)
    assert float(cells(panel.ui.organTable)[0][1]) == pytest.approx(LIVER_ML + 5.76, rel=0.05)


def test_segmenting_again_keeps_corrected_work_one_choice_away(segment_in_panel, volume):
    panel, first = segment_in_panel()
    panel.logic.correct(first, "liver", remove=[IN_TOP])
    corrected = host.all_masks(first, volume)
    assert not panel.ui.segmentationSelector.visible
    press(panel.ui.segmentButton)
    host.settle(panel)
    second = panel.ui.segmentationSelector.currentNode()
    assert (second is first, panel.ui.undoButton.enabled) == (False, False)
    assert panel.ui.segmentationSelector.visible
    panel.ui.segmentationSelector.setCurrentNode(first)
    assert host.all_masks(first, volume) == corrected
    assert (first.GetDisplayVisibility(), second.GetDisplayVisibility()) == (1, 0)
    assert panel.ui.undoButton.enabled


def test_segments_from_a_file_need_their_scan(open_panel, volume, tmp_path, monkeypatch):
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text, textFormat: True)
    theirs = Segmentation(5 * LIVER.astype(np.uint8), phantom().ijk_to_ras, ORGANS[:1])
    write_segmentation(theirs, tmp_path / "theirs.seg.nrrd")
    node = host.load_segmentation(tmp_path / "theirs.seg.nrrd")
    other = host.load_volume(save_nifti(phantom((50, 42, 26)), tmp_path / "other.nii"))
    panel = open_panel()
    for scan, linked in ((other, False), (volume, True)):
        panel.ui.volumeSelector.setCurrentNode(scan)
        panel.ui.segmentationSelector.setCurrentNode(node)
        press(panel.ui.linkButton)
        host.settle(panel)
        assert panel.ui.addButton.visible == linked != ("not made on" in panel.ui.statusLabel.text)
    assert float(cells(panel.ui.organTable)[0][1]) == pytest.approx(LIVER_ML, rel=0.02)


def doubtful_scan(tmp_path, geometry):
    """With a lump beside the liver whose value is the model's threshold."""
    images = slices(**GEOMETRIES[geometry])
    for image in images:
        axes = np.reshape(image.ImageOrientationPatient, (2, 3)) * [[1.0], [1.1]]
        rows, columns = np.indices((image.Rows, image.Columns))[..., None]
        lps = np.array(image.ImagePositionPatient, float) + columns * axes[0] + rows * axes[1]
        pixels = image.pixel_array.copy()
        pixels[np.linalg.norm(lps - (-24, 18, 8), axis=-1) < 8] = 1024 + 99
        image.PixelData = pixels.tobytes()
    return host.load_dicom(save(images, tmp_path / "ct")), (24, -18, 8)


@pytest.mark.parametrize("geometry", ["plain", "tilted and uneven"])
def test_next_goes_to_the_doubt_and_shows_it(segment_in_panel, view, tmp_path, geometry):
    volume, lump = doubtful_scan(tmp_path, geometry)
    if geometry != "plain":
        lump = host.add_transform(volume).GetTransformToParent().TransformPoint(lump)
    panel, node = segment_in_panel()
    ui = panel.ui
    node.SetDisplayVisibility(False)
    click_cell(ui.organTable, 1, 0)
    type_key(panel.parent, "N")
    assert view.node.GetXYToRAS().MultiplyPoint((150, 150, 0, 1))[:3] == pytest.approx(lump, abs=5)
    assert (ui.organTable.currentRow(), ui.doubtCheck.checked) == (0, True)
    red, _, blue = view.picture()[150, 150].astype(int)
    assert red > blue + 30
    press(ui.doubtCheck)
    assert np.ptp(view.picture()[150, 150]) == 0
    assert ui.volumeSelector.currentNode() is volume
    for row in (0, 1):
        click_cell(ui.organTable, row, DONE)
    assert (ui.nextButton.enabled, doubt.visit_next(node)) == (False, None)


def test_3d_follows_a_click_and_spares_the_other_surfaces(segment_in_panel, volume):
    panel, node = segment_in_panel()

    def surface_ml(name):
        mass = vtk.vtkMassProperties()
        mass.SetInputData(node.GetClosedSurfaceInternalRepresentation(name))
        return mass.GetVolume() / 1000

    erase(node, volume, "liver", TOP)
    press(panel.ui.threeDCheck)
    host.settle(panel)
    kidney, before = node.GetClosedSurfaceInternalRepresentation("kidney_left"), surface_ml("liver")
    assert before == pytest.approx(LIVER_ML - TOP.sum() * 0.00288, rel=0.15)
    assert kidney.GetCenter() == pytest.approx((-26, -8, -10), abs=2)
    panel.logic.correct(node, "liver", add=[IN_TOP])
    assert surface_ml("liver") > before + 2
    assert node.GetClosedSurfaceInternalRepresentation("kidney_left") is kidney
    press(panel.ui.threeDCheck)
    assert not node.GetSegmentation().ContainsRepresentation("Closed surface")


@pytest.mark.parametrize("geometry", ["plain", "tilted and uneven"])
def test_some_organs_in_a_region(segment_in_panel, tmp_path, geometry):
    volume = host.load_dicom(save(slices(**GEOMETRIES[geometry]), tmp_path / "ct"))
    to_world = vtk.vtkTransform()
    if geometry != "plain":
        to_world = host.add_transform(volume).GetTransformToParent()
    panel, _ = segment_in_panel()
    ui = panel.ui
    ui.optionsFold.collapsed = False
    ui.organChoices.item(1).setCheckState(qt.Qt.Unchecked)
    press(ui.regionCheck)
    assert ui.optionsFold.text == "Options: only some organs, in a region"
    panel.options.region.SetCenter(to_world.TransformPoint((0, 0, 58)))
    panel.options.region.SetSize(200, 200, 100)  # from the liver's middle up
    press(ui.segmentButton)
    host.settle(panel)
    ((name, ml, *_),) = cells(ui.organTable)
    assert (name, ml[:5]) == ("liver", "cut, ")
    assert float(ml[5:]) == pytest.approx(LIVER_ML / 2, rel=0.15)
    node = ui.segmentationSelector.currentNode()
    places = [to_world.TransformPoint((24, 6, z)) for z in (3, 13)]
    assert [host.segment_at(node, place) for place in places] == [[], ["liver"]]
    host.load_dicom(tmp_path / "ct")
    assert slicer.util.getNodesByClass("vtkMRMLMarkupsROINode") == []


@pytest.fixture
def second_channel_file(tmp_path):
    """The phantoms' model, but it looks only at a second channel."""
    one = threshold_model()
    recipe = replace(one.stage.recipe, more_windows_hu=(one.stage.recipe.window_hu,))
    card = Card("Two <i>phases</i>.", "A lab", "Research", "9 scans", "4 held-out scans")
    card = replace(card, accuracy=(Accuracy("liver", 91.2, 4, 2.9, 4),), failures="Ascites.")
    card = replace(card, command="phnet-train phases -o run")
    stages = (replace(one.stage, recipe=recipe),)
    two = Model.untrained(replace(one.description, channels=("CT", "CT"), stages=stages, card=card))
    weights = one.networks.state_dict()
    for name, wanted in two.networks.state_dict().items():
        if wanted.shape != weights[name].shape:
            weights[name] = torch.cat([0 * weights[name], weights[name]], dim=1)
    two.networks.load_state_dict(weights)
    save_model(two, path := tmp_path / "two" / "model.safetensors")
    return path


def test_a_model_with_two_channels_and_its_card(segment_in_panel, second_channel_file, tmp_path):
    other = host.load_dicom(save(slices(**GEOMETRIES["tilted and uneven"]), tmp_path / "ct"))
    plain = phantom()
    plain.voxels[plain.voxels > -500] = 0
    volume = host.load_volume(save_nifti(plain, tmp_path / "plain.nii"))
    panel, node = segment_in_panel(second_channel_file)
    ui, (selector,) = panel.ui, panel.options.selectors
    assert (node, selector.visible) == (None, True)
    assert "another volume as channel 2 (CT)" in ui.statusLabel.text
    for part in ("<i>phases</i>", "A lab", "Research", "9 scans", "91 ± 3%", "failures: Ascites"):
        assert part in ui.cardLabel.text
    assert "To train it again: phnet-train phases -o run" in ui.cardLabel.text
    selector.setCurrentNode(other)
    press(ui.segmentButton)
    host.settle(panel)
    assert (
        dice(host.segment_mask(ui.segmentationSelector.currentNode(), "liver", volume), LIVER) > 0.9
    )

    click_cell(ui.organTable, 0, DONE)
    ui.trainingFold.collapsed, pythonqt.QFileDialog.answer = False, str(tmp_path / "cases")
    press(ui.saveButton)
    host.settle(panel)
    dataset = open_dataset(tmp_path / "cases")
    (case,) = dataset.cases("Tr")
    assert (dataset.channels, len(case.scan_paths)) == (("CT", "CT"), 2)

    host.load_volume(tmp_path / "plain.nii")
    assert selector.currentNode() is None
    ui.modelSelector.currentIndex = 0
    assert not selector.visible


@pytest.mark.parametrize("panel_is_open", [True, False])
def test_settings_and_corrections_survive_a_saved_scene(
    segment_in_panel, open_panel, phantom_file, tmp_path, panel_is_open
):
    host.load_volume(phantom_file).SetName("another")
    slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    volume, _ = doubtful_scan(tmp_path, "plain")
    panel, node = segment_in_panel()
    ui, model = panel.ui, panel.models.path
    panel.logic.correct(node, "liver", remove=[IN_TOP])
    click_cell(ui.organTable, 1, 0)
    click_cell(ui.organTable, 1, DONE)
    ui.organChoices.item(0).setCheckState(qt.Qt.Unchecked)
    ui.regionCheck.click()
    press(ui.doubtCheck)
    ui.formatSelector.currentIndex = 2
    host.settle(panel)
    before = host.all_masks(node, volume), cells(ui.organTable), notes.doubtful_places(node)
    host.save_scene(tmp_path / "scene.mrb")
    slicer.mrmlScene.Clear(False)
    ui.modelSelector.currentIndex = ui.formatSelector.currentIndex = 0
    if not panel_is_open:
        open_panel.close(panel)

    host.open_scene(tmp_path / "scene.mrb")
    panel = panel if panel_is_open else open_panel()
    host.settle(panel)
    ui = panel.ui
    volume, node = ui.volumeSelector.currentNode(), ui.segmentationSelector.currentNode()
    assert (volume.GetName(), panel.models.path) == ("2: venous", model)
    assert (
        host.all_masks(node, volume),
        cells(ui.organTable),
        notes.doubtful_places(node),
    ) == before
    assert (ticked(ui.organTable, DONE), ui.organTable.currentRow()) == ([False, True], 1)
    assert (panel.options.organs(), ui.regionCheck.checked) == (["kidney_left"], True)
    assert (ui.formatSelector.currentIndex, ui.doubtCheck.checked) == (2, True)
    assert doubt.overlay_of(node).GetDisplayNode().GetColorNode().GetNumberOfColors() == 256
    erase(node, volume, "liver", np.s_[:])
    panel.logic.correct(node, "liver", add=[(24, 6, 0)])
    assert host.segment_at(node, IN_TOP) == []  # the saved click still holds


def test_a_choice_of_several_organs_survives_a_saved_scene(open_panel, tmp_path):
    model, names = threshold_model(), ["left kidney", "kidney", "a%20b"]
    organs = tuple(organ_named(name, n) for n, name in enumerate(names, 1))
    save_model(Model.untrained(replace(model.description, organs=organs)), tmp_path / "a")
    panel = open_panel()
    panel.models.choose(tmp_path / "a")
    panel.ui.organChoices.item(1).setCheckState(qt.Qt.Unchecked)
    host.save_scene(tmp_path / "scene.mrb")
    slicer.mrmlScene.Clear(False)
    panel.ui.modelSelector.currentIndex = 0
    host.open_scene(tmp_path / "scene.mrb")
    host.settle(panel)
    assert panel.options.organs() == ["left kidney", "a%20b"]
    settings = slicer.vtkMRMLScriptedModuleNode()
    settings.SetParameter("Organs", "left kidney")  # as 0.2.0 stored one organ
    panel.options.restore(settings)
    assert panel.options.organs() == ["left kidney"]


def test_a_scene_with_a_lost_model_and_unreadable_notes_still_opens(
    segment_in_panel, volume, threshold_file, tmp_path
):
    (model := tmp_path / "mine.safetensors").write_bytes(threshold_file.read_bytes())
    panel, node = segment_in_panel(model)
    node.SetAttribute("PHNetSegment.Organs", "[[0]]")
    node.RemoveAttribute("PHNetSegment.DoubtfulPlaces")
    node.GetSegmentation().GetSegment("liver").SetTag("PHNetSegment.Clicks", "{")
    host.save_scene(tmp_path / "scene.mrb")
    slicer.mrmlScene.Clear(False)
    panel.ui.modelSelector.currentIndex = 0
    model.unlink()
    host.open_scene(tmp_path / "scene.mrb")
    host.settle(panel)
    assert "mine.safetensors, is not here" in panel.ui.statusLabel.text
    node = panel.ui.segmentationSelector.currentNode()
    panel.logic.correct(node, "liver", remove=[IN_TOP])
    assert host.segment_at(node, IN_TOP) == []


def test_closing_the_scene_or_removing_the_scan_is_harmless(segment_in_panel, volume, view):
    panel, _ = segment_in_panel()
    press(panel.ui.removeButton)
    view.drag(IN_TOP)
    slicer.mrmlScene.RemoveNode(volume)
    host.settle(panel)
    assert (panel.ui.addButton.visible, panel.ui.sampleButton.visible) == (False, True)
    slicer.mrmlScene.Clear(False)
    host.settle(panel)
    assert (panel.logic.worker.scan, panel.ui.statusLabel.text) == (None, "Load a CT to begin.")


def test_a_result_does_not_pull_the_user_back_from_the_next_scan(
    segment_in_panel, volume, phantom_file
):
    panel, _ = segment_in_panel()
    ui = panel.ui
    ui.patientEdit.text = "A 1"
    press(ui.segmentButton)
    following = host.load_volume(phantom_file)
    host.settle(panel)
    late = panel.start.job.node
    assert (ui.volumeSelector.currentNode(), ui.segmentationSelector.currentNode()) == (
        following,
        None,
    )
    assert (ui.patientEdit.text, late.GetDisplayVisibility()) == ("", 0)
    ui.volumeSelector.setCurrentNode(volume)
    assert (ui.segmentationSelector.currentNode(), late.GetDisplayVisibility()) == (late, 1)
