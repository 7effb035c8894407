"""Peak memory and waiting for data: `python benchmarks/training_costs.py DATASET [STEPS]`.

DATASET is in nnU-Net's layout or the Decathlon's. It is trained on as it is, and as a set ten times
as large, whose copies each differ in one voxel so that nothing is shared between them.
"""

import multiprocessing
import re
import shutil
import sys
import tempfile
from pathlib import Path

from costs import run_python, verdict

TRAIN = Path(__file__).parents[1] / "training/train.py"


def write_tenfold(dataset: Path, target: Path) -> None:
    from phnet.io import read_volume, write_volume

    (target / "labelsTr").mkdir(parents=True)
    shutil.copy(dataset / "dataset.json", target)
    for path in (dataset / "imagesTr").glob("[!.]*.nii.gz"):
        scan = read_volume(path)
        for copy in range(10):
            scan.voxels[0, 0, 0] += 1
            write_volume(scan, target / "imagesTr" / f"{copy}{path.name}")
    for path in (dataset / "labelsTr").glob("[!.]*.nii.gz"):
        for copy in range(10):
            shutil.copy(path, target / "labelsTr" / f"{copy}{path.name}")


def main(dataset: Path, steps: str = "60") -> int:
    peaks, waits = [], []
    with tempfile.TemporaryDirectory() as name:
        tenfold = Path(name, "tenfold")
        writer = multiprocessing.Process(target=write_tenfold, args=(dataset, tenfold))
        writer.start()  # so that this process stays small
        writer.join()
        for title, folder in (("the set", dataset), ("ten times the set", tenfold)):
            options = "-o", Path(name, title), "--steps", steps, "--fold", "all"
            cost = run_python(TRAIN, folder, *options)
            peaks.append(cost.peak_gb)
            waits.append(int(re.findall(r"(\d+)% of them waiting", cost.log)[0]))
            print(f"{title}: {cost.seconds:.0f} s, {cost.peak_gb:.2f} GB, {waits[-1]}% waiting")
    return verdict(
        {
            "waiting for data is under 10% of a step": max(waits) < 10,
            "ten times the cases take under 10% more memory": peaks[1] < 1.1 * peaks[0],
        }
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), *sys.argv[2:]))
