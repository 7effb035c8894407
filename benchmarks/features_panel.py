"""The features through the real panel, in the test host, which draws no view.

`python features_panel.py FOLDER [--segment]` is for `features.py` and `side_by_side.py`. Memory is
that of the host and its workers together.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from scipy import ndimage

import host
from costs import Cost, cost_of, middle, random_models_in, report, run_here, run_python, typical
from host import pythonqt
from host.slice_view import SliceView
from phnet.volume import Volume, box_around
from PHNetSegmentLib.nodes import LABELMAP, voxels_of
from PHNetSegmentLib.segments import by_id

SEGMENT = "Segment: abdomen, with doubt"
CLICKS, TUNING_MINUTES = 9, 0.05


class Window:
    """The panel, with a clock on each turn of its event loop."""

    def __init__(self) -> None:
        self.costs: dict[str, list[Cost]] = defaultdict(list)
        self.longest_pause = 0.0
        self.opening = run_here(self._open)

    def _open(self) -> None:
        self.panel = host.open_panel()
        host.settle(self.panel)

    def do(self, name: str, action: Callable[[], object]) -> None:
        """Time an action until its result is in the scene. Pauses count until all is quiet."""
        panel, logic = self.panel, self.panel.logic

        def land() -> None:
            self._turn(action)
            self._turn_while(lambda: logic.job or (name == "3D" and logic.surfaces.due))

        self.costs[name].append(run_here(land, [logic.worker.process.pid]))
        self._turn_while(lambda: logic.waiting or panel.timer.active)
        for section in panel.sections:
            if section.message or (section.job and section.job.failed) or pythonqt.slot_errors:
                raise RuntimeError(f"{name} did not work: {section.report} {pythonqt.slot_errors}")

    def _turn(self, action: Callable[[], object]) -> None:
        started = time.perf_counter()
        action()
        self.longest_pause = max(self.longest_pause, time.perf_counter() - started)

    def _turn_while(self, busy: Callable[[], object]) -> None:
        while busy():
            time.sleep(0.001)
            self._turn(pythonqt.application.processEvents)

    def report(self, name: str, beside: str = "", seconds: float = 0) -> None:
        report(name, middle(self.costs[name]), beside, seconds)


def clicks_on(node: Any, count: int) -> Iterator[tuple[str, list[float], bool]]:
    """In turn on each organ: a click 4 mm outside it to add, or as far inside it to remove."""
    random, names = np.random.default_rng(0), node.GetSegmentation().GetSegmentIDs()
    for n in range(count):
        segment, add = node.GetSegmentation().GetSegment(names[n % len(names)]), n % 3 != 2
        layer = voxels_of(segment.GetRepresentation(LABELMAP))
        assert layer
        mask = Volume(layer.voxels == segment.GetLabelValue(), layer.ijk_to_ras)
        mask = mask.cropped(box_around(mask.voxels, 8) or ()).cropped(np.s_[::2, ::2, ::2])
        depth = ndimage.distance_transform_edt(mask.voxels != add, mask.grid.spacing_mm)
        index = random.choice(np.argwhere(depth == depth.flat[np.abs(depth - 4).argmin()]))
        yield segment.GetName(), (mask.grid.index_to_ras @ (*index, 1))[:3].tolist(), add


def time_other_models(window: Window, folder: Path) -> None:
    models, first = window.panel.models, window.panel.models.path
    others = {"headneck": first.with_stem("headneck"), **random_models_in(folder.parent)}
    for name, file in others.items():
        models.choose(file)
        window.do(feature := f"Segment: {name}", window.panel.ui.segmentButton.click)
        window.report(feature, feature)
    models.choose(first)


def time_measuring(window: Window, node: Any) -> None:
    logic = window.panel.logic

    def measure_afresh() -> None:
        for segment in by_id(node).values():
            segment.GetRepresentation(LABELMAP).Modified()
        logic.measure(node)

    report(
        "Measure", typical(lambda: run_here(measure_afresh, [logic.worker.process.pid])), "Measure"
    )
    host.settle(window.panel)


def time_clicks(window: Window, node: Any) -> None:
    panel, ui, view = window.panel, window.panel.ui, SliceView("Red", "Axial", size=800)
    view.node.SetFieldOfView(500, 500, 1)

    def click_and_undo(name: str) -> None:
        for organ, ras, add in clicks_on(node, CLICKS):
            panel.organs.picked_id = organ
            if panel.review.adding is not add:
                (ui.addButton if add else ui.removeButton).click()
            window.do(name, partial(view.drag, ras))
            if not ui.undoButton.enabled:
                raise RuntimeError(f"A click on {organ} changed nothing: {ui.hintLabel.text}")
            window.do("Undo", ui.undoButton.click)
        window.report(name, "Click")

    click_and_undo("Click")
    window.report("Undo", "Click")
    segmentation = node.GetSegmentation()
    by_slicer = cost_of(lambda: segmentation.CreateRepresentation("Closed surface", True))
    node.RemoveClosedSurfaceRepresentation()
    host.settle(panel)
    window.do("3D", ui.threeDCheck.click)
    window.report("3D", "Slicer's own", by_slicer.seconds)
    click_and_undo("Click, with 3D")
    view.close()


def time_files(window: Window, node: Any, folder: Path) -> None:
    panel, ui = window.panel, window.panel.ui
    for format in ("seg.nrrd", "nii.gz", "organs", "seg.dcm", "rtstruct.dcm"):
        ui.formatSelector.currentIndex = ui.formatSelector.findData(format)
        pythonqt.QFileDialog.answer = str(folder / f"export {ui.formatSelector.currentIndex}")
        window.do(f"Export {format}, with its table", ui.exportButton.click)
        window.report(f"Export {format}, with its table", f"Write {format} + Measure")
    for row in panel.organs.rows:
        panel.logic.markDone(node, row.id)
    host.settle(panel)
    pythonqt.QFileDialog.answer = str(folder / "saved")
    window.do("Save as training case", ui.saveButton.click)
    window.report("Save as training case", "Write a scan + Write organs")


def time_fine_tuning(window: Window, folder: Path) -> None:
    logic, started = window.panel.logic, time.perf_counter()
    job = logic.startFineTuning(folder / "cases", minutes=TUNING_MINUTES)
    workers = [child.pid for child in psutil.Process().children()]

    def wait() -> None:  # not by the logic, which would end the worker before its peak is read
        while not job.over:
            logic.fineTuning.runner.poll()

    peak_gb = run_here(wait, workers).peak_gb
    if not (logic.fineTuning.result and logic.fineTuning.result.held_back):
        raise RuntimeError(f"Fine-tuning compared nothing: {job.summary}")
    cost = Cost(time.perf_counter() - started, peak_gb)
    needed = "Check a set of two cases + Segment: abdomen + Segment: abdomen"  # the old and the new
    report(f"Fine-tune for {60 * TUNING_MINUTES:.0f} s, and compare", cost, needed)


def time_segment(window: Window, rounds: int) -> None:
    for _ in range(rounds):
        window.do(SEGMENT, window.panel.ui.segmentButton.click)
    window.report(SEGMENT, "Segment with doubt")


def time_everything(window: Window, folder: Path) -> None:
    torch = run_python("-c", "import torch")
    report("Open, until the worker is ready", window.opening, "importing torch", torch.seconds)
    time_other_models(window, folder)
    time_segment(window, rounds=1)
    node = window.panel.ui.segmentationSelector.currentNode()
    time_measuring(window, node)
    time_clicks(window, node)
    time_files(window, node, folder)
    report("The window's longest pause in these", Cost(window.longest_pause, 0))
    time_fine_tuning(window, folder)


def main(folder: Path, only_segment: bool) -> None:
    host.install()
    pythonqt.keep_settings_in(folder)
    if only_segment:
        host.load_volume(folder / "scan.nii.gz")
        time_segment(window := Window(), rounds=3)
    else:
        host.load_dicom(folder / "dicom")
        time_everything(window := Window(), folder)
    host.close_panel(window.panel)


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--segment" in sys.argv)
