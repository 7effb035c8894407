import pytest

import host

host.install()

import slicer  # noqa: E402

from host import pythonqt  # noqa: E402
from host.slice_view import SliceView  # noqa: E402
from PHNetSegmentLib import logic as logic_module  # noqa: E402
from PHNetSegmentLib.jobs import Runner  # noqa: E402


@pytest.fixture(autouse=True)
def fresh_slicer(tmp_path):
    pythonqt.keep_settings_in(tmp_path / "settings")
    yield
    slicer.mrmlScene.Clear(False)
    errors, pythonqt.slot_errors[:] = list(pythonqt.slot_errors), []
    assert not errors


@pytest.fixture(scope="session")
def spare():
    """Keeps a worker between tests, since each start costs seconds."""
    runner = Runner("phnet.worker")
    yield runner
    runner.stop()


def swap_workers(one, other):
    for name in ("worker", "device", "_numbers"):
        ours, theirs = getattr(one, name), getattr(other, name)
        setattr(one, name, theirs)
        setattr(other, name, ours)


@pytest.fixture
def logic(spare):
    logic = logic_module.PHNetSegmentLogic()
    swap_workers(logic.runner, spare)
    yield logic
    swap_workers(logic.runner, spare)
    logic.cleanup()


@pytest.fixture
def open_panel(spare):
    panels = []

    def open_one(warm=True):
        panel = host.open_panel(lambda panel: warm and swap_workers(panel.logic.runner, spare))
        panels.append(panel)
        return panel

    def close(panel):
        panels.remove(panel)
        if spare.worker is None:
            swap_workers(panel.logic.runner, spare)
        host.close_panel(panel)

    open_one.close = close
    yield open_one
    while panels:
        close(panels[0])


@pytest.fixture
def volume(phantom_file):
    return host.load_volume(phantom_file)


@pytest.fixture
def view():
    view = SliceView("Red", "Axial", size=300)
    view.node.SetFieldOfView(150, 150, 1)
    yield view
    view.close()


@pytest.fixture
def segment_in_panel(open_panel, threshold_file):
    """Opens the panel, and segments the active volume with the phantoms' model."""

    def run(model=threshold_file):
        panel = open_panel()
        pythonqt.QFileDialog.answer = str(model)
        panel.ui.browseButton.click()
        pythonqt.press(panel.ui.segmentButton)
        host.settle(panel)
        return panel, panel.ui.segmentationSelector.currentNode()

    return run
