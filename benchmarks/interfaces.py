"""Each interface and format, on a small scan and a usual one. Needs Testing/ on the path."""

import argparse
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import slicer
from scipy import ndimage

import host
import phnet
from as_dicom import write_series
from host import pythonqt
from host.slice_view import SliceView
from phnet.volume import Volume, box_around
from PHNetSegmentLib.nodes import LABELMAP, voxels_of
from processes import run_python

ROUNDS, CLICKS = 3, 21


def seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return median(times)


def in_python(path: Path, folder: Path) -> dict[str, float]:
    model, scan = phnet.load_model(), phnet.read_volume(path)
    write_series(scan, folder / "dicom")
    times = {
        "read NIfTI": seconds(lambda: phnet.read_volume(path)),
        "read DICOM": seconds(lambda: phnet.read_volume(folder / "dicom")),
        "segment": seconds(lambda: phnet.segment(scan, model)),
    }
    scan = phnet.read_volume(folder / "dicom")
    result = phnet.segment(scan, model)
    for format in ("nii.gz", "seg.nrrd", "organs", "seg.dcm", "rtstruct.dcm"):
        times[f"write {format}"] = seconds(
            lambda format=format: phnet.write_segmentation(  # type: ignore[misc]
                result, folder / f"out.{format}", format=format, scan=scan, overwrite=True
            )
        )
    times["measure"] = seconds(lambda: phnet.measure(scan, result))
    times["preview"] = seconds(
        lambda: phnet.write_preview(scan, result, folder / "a.png", overwrite=True)
    )
    return {f"Python: {name}": value for name, value in times.items()}


def on_the_command_line(path: Path, folder: Path) -> dict[str, float]:
    def command(*arguments: object) -> float:
        return seconds(lambda: run_python("-m", "phnet", *arguments))

    return {
        "command: --help": command("--help"),
        "command: NIfTI to NIfTI": command(
            "segment", path, "-o", folder / "a.nii.gz", "--overwrite"
        ),
        "command: DICOM to SEG": command(
            "segment", folder / "dicom", "-o", folder / "a.seg.dcm", "--overwrite"
        ),
    }


class Window:
    """The real panel in the test host, with a clock on each turn of its event loop."""

    def __init__(self) -> None:
        self.panel = host.open_panel()
        self.times: dict[str, list[float]] = defaultdict(list)
        self.pauses: dict[str, float] = defaultdict(float)
        host.settle(self.panel)

    def do(self, name: str, action: Callable[[], object]) -> None:
        """Time an action until its result is in the scene. Pauses count until all is quiet."""
        panel, started, landed = self.panel, time.perf_counter(), False
        while True:
            turn = time.perf_counter()
            action()
            now = time.perf_counter()
            self.pauses[name] = max(self.pauses[name], now - turn)
            if not (landed or panel.logic.job or (name == "3D" and panel.logic.surfaces.due)):
                landed = True
                self.times[name].append(now - started)
            if not (panel.logic.waiting or panel.timer.active):
                break
            time.sleep(0.001)
            action = pythonqt.application.processEvents
        for section in panel.sections:
            if section.message or (section.job and section.job.failed) or pythonqt.slot_errors:
                raise RuntimeError(f"{name} did not work: {section.report} {pythonqt.slot_errors}")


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


def in_the_panel(path: Path, folder: Path) -> dict[str, float]:
    pythonqt.keep_settings_in(folder)
    host.load_volume(path)
    window, view = Window(), SliceView("Red", "Axial", size=800)
    view.node.SetFieldOfView(500, 500, 1)
    panel, ui = window.panel, window.panel.ui
    for n in range(ROUNDS):
        window.do("Segment", ui.segmentButton.click)
        pythonqt.QFileDialog.answer = str(folder / f"export {n}.seg.nrrd")
        window.do("Export", ui.exportButton.click)
    node = ui.segmentationSelector.currentNode()

    def click_and_undo(name: str) -> None:
        for organ, ras, add in clicks_on(node, CLICKS):
            panel.organs.picked_id = organ
            if panel.review.adding is not add:
                (ui.addButton if add else ui.removeButton).click()
            window.do(name, partial(view.drag, ras))
            if not ui.undoButton.enabled:
                raise RuntimeError(f"A click on {organ} changed nothing: {ui.hintLabel.text}")
            window.do(name.replace("click", "Undo"), ui.undoButton.click)

    click_and_undo("click")
    window.do("3D", ui.threeDCheck.click)
    click_and_undo("click, with 3D")
    for row in panel.organs.rows:
        panel.logic.markDone(node, row.id)
    host.settle(panel)
    pythonqt.QFileDialog.answer = str(folder / "cases")
    for _ in range(ROUNDS):
        window.do("Save as training case", ui.saveButton.click)
    view.close()
    host.close_panel(panel)
    slicer.mrmlScene.Clear(False)
    times = {name: median(values) for name, values in window.times.items()}
    times["the slowest click"] = max(window.times["click"])
    times |= {f"the window's longest pause in {name}": s for name, s in window.pauses.items()}
    return {f"panel: {name}": value for name, value in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a real CT")
    parser.add_argument("--panel", action="store_true", help="time only the panel")
    arguments, columns = parser.parse_args(), {}
    source = arguments.scan
    steps = [in_the_panel] if arguments.panel else [in_python, on_the_command_line, in_the_panel]
    host.install()
    for stretched in (False, True):
        with tempfile.TemporaryDirectory() as name:
            path = Path(name, "usual.nii.gz") if stretched else source
            if stretched:
                run_python(Path(__file__).with_name("usual_scan.py"), source, path)
            size = "x".join(map(str, phnet.read_volume(path).voxels.shape[::-1]))
            columns[size] = {k: v for step in steps for k, v in step(path, Path(name)).items()}
    print(f"| Seconds | {' | '.join(columns)} |\n| --- | --- | --- |")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(f'{column[name]:.2f}' for column in columns.values())} |")


if __name__ == "__main__":
    main()
