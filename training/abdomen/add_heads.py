#!/usr/bin/env python3
"""Add head-and-neck scans to the abdomen data set, as examples of nothing to find.

Without them, a model takes a brain for a liver. The source is OpenKBP's training patients, whose
volumes are CSV lists of the voxels that are not empty. See docs/training.md.
"""

import json
import shutil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from phnet.cli.running import new_app, run
from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.io import nifti
from phnet.volume import Volume

SCANS, SIDE = 24, 128
BELOW_THE_JAW_MM = 40  # well above the aortic arch, which these scans have no label for
CREDIT = " Head-and-neck scans, as examples of no organ: Babier et al. 2021, OpenKBP (MIT licence)."

app = new_app()


@app.command()
def add_heads(abdomen: Path, clone: Path, output: Path) -> None:
    """Copy the data set ABDOMEN to OUTPUT, with scans from CLONE, a clone of ababier/open-kbp."""
    check_target(output)
    patients = (clone / "provided-data" / "train-pats" / f"pt_{n}" for n in range(1, 201))
    usable = [p for p in patients if (p / "ct.csv").exists() and (p / "Mandible.csv").exists()]
    if len(usable) < SCANS or not (abdomen / "dataset.json").exists():
        raise PHNetError(
            f"{abdomen} must be what prepare.py wrote, and {clone} OpenKBP's checkout."
        )
    with writing(output) as draft:
        shutil.copytree(abdomen, draft)
        for patient in usable[:SCANS]:
            scan, name = read_head(patient), f"head_{patient.name}"
            nifti.write_volume(scan, draft / "imagesTr" / f"{name}_0000.nii.gz")
            nothing = Volume(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras)
            nifti.write_volume(nothing, draft / "labelsTr" / f"{name}.nii.gz")
        description = json.loads((draft / "dataset.json").read_text())
        description["reference"] += CREDIT
        description["numTraining"] += SCANS
        (draft / "dataset.json").write_text(json.dumps(description, indent=2))


def read_head(patient: Path) -> Volume:
    """The stored axes run to the back, the left and the feet; stored values are HU + 1000."""
    back_mm, left_mm, down_mm = np.loadtxt(patient / "voxel_dimensions.csv")
    places, values = read_columns(patient / "ct.csv", 2)
    voxels = np.full(SIDE**3, -1000, np.int16)
    voxels[places.astype(int)] = values.clip(0, 4095) - 1000
    chin = (read_columns(patient / "Mandible.csv", 1)[0] % SIDE).max()
    kept = int(chin + BELOW_THE_JAW_MM / down_mm)
    by_slice = voxels.reshape(SIDE, SIDE, SIDE).transpose(2, 0, 1)[:kept]
    return Volume(by_slice, np.diag([-left_mm, -back_mm, -down_mm, 1]))


def read_columns(path: Path, count: int) -> NDArray[np.float64]:
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=range(count), ndmin=2).T


if __name__ == "__main__":
    run(app)
