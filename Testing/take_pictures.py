"""Take the docs' pictures of the panel and of Slicer's slice views: `make pictures`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import host
from host import pythonqt
from host.editing import erase
from host.slice_view import SliceView
from phantoms import ras_of_voxels

scan, folder = map(Path, sys.argv[1:])
host.install()

from PHNetSegmentLib import volumes  # noqa: E402 - it needs the host


def picture_panel(name):
    host.settle(panel)
    for _ in range(3):  # the layouts take a turn each
        pythonqt.application.processEvents()
        panel.parent.resize(420, panel.parent.layout().totalHeightForWidth(420))
    panel.parent.grab().save(str(folder / f"{name}.png"))


def picture_views(name, pictures):
    Image.fromarray(np.hstack(pictures)).save(folder / f"{name}.png")


with tempfile.TemporaryDirectory() as settings:
    pythonqt.keep_settings_in(settings)
    views = [
        SliceView(*v) for v in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal"))
    ]
    volume = host.load_volume(scan)
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(400, 40)
    panel = host.open_panel()
    ui = panel.ui
    pythonqt.press(ui.segmentButton)
    picture_panel("panel")

    node = ui.segmentationSelector.currentNode()
    for view, organ in zip(views, ("spleen", "kidney_left", "aorta"), strict=True):
        view.logic.FitSliceToAll()
        view.node.JumpSliceByOffsetting(*node.GetSegmentCenterRAS(organ))
    picture_views("slice-views", [view.picture() for view in views])

    pythonqt.press(ui.nextButton)
    for view in views:
        view.node.SetFieldOfView(200, 200, 1)
    picture_views("doubt", [view.picture() for view in views])
    pythonqt.press(ui.doubtCheck)

    # A fault that is the same for every model: the back of the spleen is erased.
    centre, view = np.array(node.GetSegmentCenterRAS("spleen")), views[0]
    spleen = host.segment_mask(node, "spleen", volume)
    places = ras_of_voxels(volumes.as_acquired(volume)[0])
    missing = spleen & (places[..., 1] < centre[1] - 12)
    erase(node, volume, "spleen", missing)
    place = places[missing & (np.abs(places[..., 2] - centre[2]) < 2)].mean(axis=0)
    view.node.JumpSliceByCentering(*centre)
    panel.organs.picked_id = "spleen"
    pythonqt.press(ui.addButton)
    view.mouse("LeftButtonPressEvent", place)
    before = view.picture()
    view.mouse("LeftButtonReleaseEvent", place)
    host.settle(panel)
    picture_views("click", [before, view.picture()])
    host.close_panel(panel)
