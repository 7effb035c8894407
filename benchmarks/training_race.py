"""Our trainer beside nnU-Net v2: `python benchmarks/training_race.py DATASET FOLDER`.

DATASET is in the Decathlon's layout, with held-out cases in imagesTs and labelsTs. Both train on
all of imagesTr: nnU-Net for 20 minutes and ours for 5, with planning and preprocessing. nnU-Net
is not run again if FOLDER holds its masks.
"""

import csv
import sys
from pathlib import Path

from costs import run_python, verdict

ROOT = Path(__file__).parents[1]
NNUNET_MINUTES, OUR_MINUTES = 20, 5


def mean_dice(dataset: Path, report: Path, *source: object) -> float:
    run_python(ROOT / "training/evaluate.py", dataset, "-o", report, "--overwrite", *source)
    rows = csv.DictReader((report / "organs.csv").read_text("utf-8-sig").splitlines())
    return float(list(rows)[-1]["dice"])


def main(dataset: Path, folder: Path) -> int:
    masks, run = folder / "nnunet/masks", folder / "ours"
    if not any(masks.glob("*.nii.gz")):
        run_python(ROOT / "benchmarks/train_nnunet.py", dataset, masks.parent, NNUNET_MINUTES)
    options = "--minutes", OUR_MINUTES, "--fold", "all"
    cost = run_python(ROOT / "training/train.py", dataset, "-o", run, *options)
    theirs = mean_dice(dataset, folder / "nnunet report", "--masks", masks)
    ours = mean_dice(dataset, folder / "our report", "--model", run / "model.safetensors")
    print(f"nnU-Net: Dice {theirs:.1f} in {NNUNET_MINUTES} minutes")
    print(f"ours:    Dice {ours:.1f} in {cost.seconds / 60:.1f} minutes and {cost.peak_gb:.2f} GB")
    in_time = cost.seconds / 60 <= NNUNET_MINUTES / 2
    return verdict({"nnU-Net's Dice in half of its time": ours >= theirs and in_time})


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
