import pytest

import host

host.install()

import slicer  # noqa: E402

from host import pythonqt  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_slicer(tmp_path):
    pythonqt.keep_settings_in(tmp_path / "settings")
    yield
    slicer.mrmlScene.Clear(False)
    errors, pythonqt.slot_errors[:] = list(pythonqt.slot_errors), []
    assert not errors


@pytest.fixture
def open_panel():
    panels = []
    yield lambda: panels.append(host.open_panel()) or panels[-1]
    for panel in panels:
        panel.cleanup()
        panel.ui.volumeSelector.setMRMLScene(None)
        panel.ui.segmentationSelector.setMRMLScene(None)
