"""`phnet segment` beside the MONAI recipe and nnU-Net: whole processes, file to file, on the CPU.

Exits with 1 if a target is missed.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from phnet.model.catalogue import DEFAULT_MODEL, find_model, read_description
from processes import Cost, run_python, verdict

HERE = Path(__file__).parent
OURS, MONAI, NNUNET = "PHNetSegment", "MONAI recipe", "nnU-Net"
LEAST_SPEED_UP = {MONAI: 5, NNUNET: 10}
MOST_GB = 1.25


def measure(source: Path, rounds: int, folder: Path) -> dict[str, list[Cost]]:
    scan, output = folder / "scan.nii.gz", folder / "organs.nii.gz"
    run_python(HERE / "usual_scan.py", source, scan)
    classes = len(read_description(find_model(DEFAULT_MODEL)).organs) + 1
    commands: dict[str, list[object]] = {
        OURS: ["-m", "phnet", "segment", scan, "-o", output],
        MONAI: [HERE / "run_monai.py", scan, output, classes],
        NNUNET: [HERE / "run_nnunet.py", scan, output, classes],
    }
    costs: dict[str, list[Cost]] = {name: [] for name in commands}
    for _ in range(rounds):  # in turns, so that a slow spell of the machine falls on all of them
        for name, command in commands.items():
            costs[name].append(run_python(*command))
            output.unlink()
    return costs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scan", type=Path, help="a real CT, which is stretched to 512x512x300")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        costs = measure(arguments.scan, arguments.rounds, Path(folder))

    seconds = {name: median(cost.seconds for cost in runs) for name, runs in costs.items()}
    peak_gb = {name: max(cost.peak_gb for cost in runs) for name, runs in costs.items()}
    print(f"{len(os.sched_getaffinity(0))} cores; the median of {arguments.rounds} rounds\n")
    print("| | Time | Range | Times ours | Peak memory |\n| --- | --- | --- | --- | --- |")
    for name, runs in costs.items():
        spread = f"{min(c.seconds for c in runs):.1f} to {max(c.seconds for c in runs):.1f} s"
        ratio = seconds[name] / seconds[OURS]
        print(
            f"| {name} | {seconds[name]:.1f} s | {spread} | {ratio:.1f} | {peak_gb[name]:.2f} GB |"
        )

    met = {f"at most {MOST_GB} GB": peak_gb[OURS] <= MOST_GB}
    for name, factor in LEAST_SPEED_UP.items():
        met[f"{factor}x the speed of {name}"] = seconds[name] >= factor * seconds[OURS]
        met[f"a quarter of the memory of {name}"] = peak_gb[name] >= 4 * peak_gb[OURS]
    return verdict(met)


if __name__ == "__main__":
    sys.exit(main())
