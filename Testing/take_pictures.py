"""Take the docs' pictures of the panel and of Slicer's slice views: `make pictures`."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import host
from host import pythonqt
from host.slice_view import SliceView

scan, folder = map(Path, sys.argv[1:])
host.install()
with tempfile.TemporaryDirectory() as settings:
    pythonqt.keep_settings_in(settings)
    views = [
        SliceView(*v) for v in (("Red", "Axial"), ("Green", "Coronal"), ("Yellow", "Sagittal"))
    ]
    volume = host.load_volume(scan)
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(400, 40)
    panel = host.open_panel()
    pythonqt.run_until(lambda: panel.logic.device)
    panel.ui.segmentButton.click()
    pythonqt.run_until(lambda: panel.logic.job is None)
    pythonqt.application.processEvents()
    panel.parent.grab().save(str(folder / "panel.png"))

    for view, organ in zip(views, ("spleen", "kidney_left", "aorta"), strict=True):
        view.logic.FitSliceToAll()
        view.node.JumpSliceByOffsetting(*panel.job.node.GetSegmentCenterRAS(organ))
    Image.fromarray(np.hstack([view.picture() for view in views])).save(folder / "slice-views.png")
    panel.cleanup()
