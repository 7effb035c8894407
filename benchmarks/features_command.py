"""The features through the commands, for `features.py`, after `features_python.py`.

Each is set beside `import torch`, if it cannot do without, plus its work's time in Python.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

from costs import HERE, Cost, Row, random_models_in, run_python, typical

TRAINING = HERE.parent / "training"
STEPS = 3
QUICKEST, CHECK = "phnet fast", "Check a set of two cases"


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
    presets = random_models_in(folder.parent)
    models: dict[str, list[object]] = {
        "headneck": ["--model", "headneck"],
        "an ensemble of two": ["--model", "abdomen"] * 2,
        **{name: ["--model", file] for name, file in presets.items()},
    }
    for name, options in models.items():
        yield row(f"Segment: {name}", [*plain, *options], f"Segment: {name}", *around)
    for ending in ("nii", "nrrd", "mha"):  # with the quickest model, so that the files' cost shows
        quick = [*segment, folder / f"scan.{ending}", "-o", out / "a.nii", *models[QUICKEST]]
        yield row(
            f"{ending} to nii, with {QUICKEST}",
            quick,
            f"Read {ending}",
            f"Segment: {QUICKEST}",
            "Write nii",
        )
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
    cost = cost_of(*evaluate)  # which needs no torch
    floor = in_python[CHECK].beside_seconds + 2 * in_python["Score with surface metrics"].seconds
    yield Row("Evaluate two cases", cost.seconds, cost.peak_gb, "reading and scoring them", floor)
    train = [TRAINING / "train.py", folder / "cases", "-o", out / "run", "--steps", STEPS]
    parts = CHECK, *["Train: a step"] * STEPS, "Segment: abdomen"  # type: ignore[assignment]
    yield row(f"Check, train {STEPS} steps and validate", [*train, "--from", "abdomen"], *parts)
