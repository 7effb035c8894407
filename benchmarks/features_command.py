"""The features through the commands, for `features.py`, after `features_python.py`.

Each is set beside `import torch`, which it cannot do without, plus its work's time in Python.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from costs import HERE, Cost, Row, run_python, typical

TRAINING = HERE.parent / "training"
STEPS = 3


def time_commands(folder: Path, in_python: dict[str, Row]) -> Iterator[Row]:
    scan, dicom, out = folder / "scan.nii.gz", folder / "dicom", folder / "out"

    def cost_of(*arguments: object) -> Cost:
        def run() -> Cost:
            shutil.rmtree(out, ignore_errors=True)
            return run_python(*arguments)

        return typical(run)

    def row(feature: str, arguments: list[object], *parts: str) -> Row:
        cost = cost_of(*arguments)
        floor = torch.seconds + sum(in_python[part].seconds for part in parts)
        return Row(feature, cost.seconds, cost.peak_gb, "importing torch, and Python's rows", floor)

    torch, typer = cost_of("-c", "import torch"), cost_of("-c", "import typer")
    asking = cost_of("-m", "phnet", "--help")
    yield Row("--help", asking.seconds, asking.peak_gb, "importing typer", typer.seconds)

    segment: list[object] = ["-m", "phnet", "segment"]
    plain, around = [*segment, scan, "-o", out / "a.nii.gz"], ("Read nii.gz", "Write nii.gz")
    yield row("Segment: abdomen", plain, "Segment: abdomen", *around)
    for name, options in {
        "headneck": ["--model", "headneck"],
        "an ensemble of two": ["--model", "abdomen"] * 2,
    }.items():
        yield row(f"Segment: {name}", [*plain, *options], f"Segment: {name}", *around)
    extras = "--stats", out / "a.csv", "--uncertainty", out / "b.nii.gz", "--preview", out / "a.png"
    parts = "Segment with doubt", "Measure", "Preview", "Write nii.gz"
    yield row("Segment with doubt, table and preview", [*plain, *extras], *parts, *around)
    for format in ("seg.nrrd", "organs", "seg.dcm", "rtstruct.dcm"):
        parts = "Read DICOM", "Segment: abdomen", f"Write {format}"  # type: ignore[assignment]
        yield row(f"DICOM to {format}", [*segment, dicom, "-o", out, "--format", format], *parts)

    mask, place = folder / "result.seg.nrrd", (folder / "click.txt").read_text()
    click = ["correct", scan, mask, "-o", out / "a.nii.gz", "--organ=liver", f"--remove={place}"]
    yield row("Click", ["-m", "phnet", *click], "Click", "Read seg.nrrd", *around)
    evaluate = [TRAINING / "evaluate.py", folder / "cases", "-o", out, "--masks", folder / "masks"]
    yield row("Evaluate two cases", [*evaluate], *["Score with surface metrics", "Read nii.gz"] * 2)
    train = [TRAINING / "train.py", folder / "cases", "-o", out / "run", "--steps", STEPS]
    parts = "Check a set of two cases", *["Train: a step"] * STEPS, "Segment: abdomen"  # type: ignore[assignment]
    yield row(f"Check, train {STEPS} steps and validate", [*train, "--from", "abdomen"], *parts)
