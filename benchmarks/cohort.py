"""A batch against single runs, and a whole body against a usual scan: whole processes, on the CPU.

Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from costs import HERE, Cost, run_python, verdict

SIZED_SCAN = HERE / "sized_scan.py"
SCANS, LONG = 20, (1000, 2000)


def segment(source: Path, output: Path) -> Cost:
    return run_python("-m", "phnet", "segment", source, "-o", output, "--overwrite")


def cohort_of(count: int, scan: Path) -> Path:
    (folder := scan.with_name(f"cohort of {count}")).mkdir()
    for n in range(count):
        os.link(scan, folder / f"{n}.nii.gz")
    return folder


def measure(source: Path, folder: Path) -> dict[str, Cost]:
    scan, output = folder / "scan.nii.gz", folder / "organs.nii.gz"
    run_python(SIZED_SCAN, source, scan)
    singles = [segment(scan, output) for _ in range(SCANS)]
    costs = {"single": Cost(sum(c.seconds for c in singles), max(c.peak_gb for c in singles))}
    for count in (5, SCANS):
        costs[f"batch of {count}"] = segment(cohort_of(count, scan), folder / "results")
    for slices in LONG:
        run_python(SIZED_SCAN, source, folder / "long.nii.gz", slices)
        costs[f"{slices} slices"] = segment(folder / "long.nii.gz", output)
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a real CT, which is stretched to 512x512x300")
    with tempfile.TemporaryDirectory() as folder:
        costs = measure(parser.parse_args().scan, Path(folder))
    print("| | Time | Peak memory |\n| --- | --- | --- |")
    for name, cost in costs.items():
        title = f"{SCANS} single runs" if name == "single" else name
        print(f"| {title} | {cost.seconds:.1f} s | {cost.peak_gb:.2f} GB |")
    single, few, batch, half, whole = costs.values()
    return verdict(
        {
            "a batch in 60% of the single runs' time": batch.seconds <= 0.6 * single.seconds,
            "a batch's memory does not grow": batch.peak_gb <= 1.15 * few.peak_gb,
            "2000 slices in under 4 GB": whole.peak_gb < 4,
            "twice the slices in about twice the time": whole.seconds <= 2.2 * half.seconds,
        }
    )


if __name__ == "__main__":
    sys.exit(main())
