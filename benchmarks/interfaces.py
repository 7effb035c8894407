"""Each interface and format, on a small scan and a usual one. Needs Testing/ on the path."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import host
import phnet
from as_dicom import write_series
from host import pythonqt
from processes import run_python

ROUNDS = 3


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


def in_the_panel(path: Path, folder: Path) -> dict[str, float]:
    pythonqt.keep_settings_in(folder)
    host.load_volume(path)
    panel, pauses = host.open_panel(), [0.0]
    pythonqt.run_until(lambda: panel.logic.device)

    def click(button: pythonqt.Wrapped) -> None:
        pauses.clear()
        started = time.perf_counter()
        pythonqt.QFileDialog.answer = str(folder / f"export {started}.seg.nrrd")
        button.click()
        while panel.logic.job:
            pauses.append(time.perf_counter() - started)
            time.sleep(0.002)
            started = time.perf_counter()
            pythonqt.application.processEvents()
        pauses.append(time.perf_counter() - started)
        if panel.job is None or panel.job.failed:
            raise RuntimeError(f"The click did not work: {panel.ui.statusLabel.text}")

    times = {"Segment to segments": seconds(lambda: click(panel.ui.segmentButton))}
    times["the window's longest pause in that"] = max(pauses)
    times["Export"] = seconds(lambda: click(panel.ui.exportButton))
    panel.cleanup()
    return {f"panel: {name}": value for name, value in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a real CT")
    source, columns = parser.parse_args().scan, {}
    host.install()
    for stretched in (False, True):
        with tempfile.TemporaryDirectory() as name:
            path = Path(name, "usual.nii.gz") if stretched else source
            if stretched:
                run_python(Path(__file__).with_name("usual_scan.py"), source, path)
            size = "x".join(map(str, phnet.read_volume(path).voxels.shape[::-1]))
            steps = in_python, on_the_command_line, in_the_panel
            columns[size] = {k: v for step in steps for k, v in step(path, Path(name)).items()}
    print(f"| Seconds | {' | '.join(columns)} |\n| --- | --- | --- |")
    for name in next(iter(columns.values())):
        print(f"| {name} | {' | '.join(f'{column[name]:.2f}' for column in columns.values())} |")


if __name__ == "__main__":
    main()
