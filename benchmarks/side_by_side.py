"""PHNetSegment beside MONAI and nnU-Net, on the CPU. Commands are whole processes, file to file.

Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from costs import HERE, Cost, middle, rows_of, run_python, typical, verdict
from phnet.model.catalogue import DEFAULT_MODEL, find_model, read_description

OURS, MONAI, NNUNET = "`phnet segment`", "MONAI's recipe", "nnU-Net"
PANEL = "The panel: Segment to segments"
TILED, MONAI_TILED = "A `paper` PHNet, tiled", "The same in MONAI's pipeline"
METRICS, MONAI_METRICS = "Surface metrics", "The same by MONAI"
HELP, START = "`phnet --help`", "The module, at Slicer's start"
SPEED_UPS = {
    (OURS, MONAI): 8,
    (OURS, NNUNET): 20,
    (PANEL, MONAI): 14,
    (TILED, MONAI_TILED): 2,
    (METRICS, MONAI_METRICS): 2,
}
MOST_SECONDS = {HELP: 0.3, START: 0.1}
MOST_GB = 1.25


def measure(source: Path, rounds: int, folder: Path) -> dict[str, list[Cost]]:
    scan, output = folder / "scan.nii.gz", folder / "organs.nii.gz"
    run_python(HERE / "sized_scan.py", source, scan)
    run_python(HERE / "random_models.py", folder, 3, 2)
    classes = len(read_description(find_model(DEFAULT_MODEL)).organs) + 1
    ours, paper = ["-m", "phnet", "segment", scan, "-o", output], folder / "phnet_paper.safetensors"
    commands: dict[str, list[object]] = {
        OURS: [*ours],
        MONAI: [HERE / "run_monai.py", scan, output, classes],
        NNUNET: [HERE / "run_nnunet.py", scan, output, classes],
        TILED: [*ours, "--model", paper],
        MONAI_TILED: [HERE / "run_monai_tiled.py", scan, output, paper],
    }
    costs: dict[str, list[Cost]] = defaultdict(list)
    for _ in range(rounds):  # in turns, so that a slow spell of the machine falls on all of them
        for name, command in commands.items():
            costs[name].append(run_python(*command))
            output.unlink()
        for name, script in {
            PANEL: ("features_panel.py", folder, "--segment"),
            START: ("slicer_start.py",),
            METRICS: ("surface_metrics.py", scan),
        }.items():
            (row,) = rows_of(*script).values()  # type: ignore[arg-type]
            costs[name].append(Cost(row.seconds, row.peak_gb))
        costs[MONAI_METRICS].append(Cost(row.beside_seconds, 0))
        costs[HELP].append(typical(lambda: run_python("-m", "phnet", "--help")))
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a real CT, which is stretched to 512x512x300")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        runs = measure(arguments.scan, arguments.rounds, Path(folder))

    costs = {name: middle(each) for name, each in runs.items()}
    print(f"{len(os.sched_getaffinity(0))} cores; the median of {arguments.rounds} rounds\n")
    print("| | Seconds | Their range | Peak memory |\n| --- | --- | --- | --- |")
    for name, cost in costs.items():
        times = sorted(run.seconds for run in runs[name])
        memory = f"{cost.peak_gb:.2f} GB" if cost.peak_gb else ""
        print(f"| {name} | {cost.seconds:.3g} | {times[0]:.3g} to {times[-1]:.3g} | {memory} |")

    met = {f"{OURS} in at most {MOST_GB} GB": costs[OURS].peak_gb <= MOST_GB}
    for peer in (MONAI, NNUNET):
        met[f"a quarter of the memory of {peer}"] = costs[peer].peak_gb >= 4 * costs[OURS].peak_gb
    for (name, peer), least in SPEED_UPS.items():
        ratio = costs[peer].seconds / costs[name].seconds
        met[f"{name} is {ratio:.1f} times as fast as {peer}; the target is {least}"] = (
            ratio >= least
        )
    for name, most in MOST_SECONDS.items():
        met[f"{name} in {most} s"] = costs[name].seconds <= most
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
