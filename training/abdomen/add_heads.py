#!/usr/bin/env python3
"""Add head-and-neck scans to the abdomen data set, as examples of nothing to find.

Without them, a model takes a brain for a liver. The source is OpenKBP's training patients.
See docs/training.md.
"""

import json
import shutil
from pathlib import Path

import numpy as np

from phnet.cli.running import new_app, run
from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.io import nifti
from phnet.volume import Volume
from phnet_train.data import openkbp

SCANS = 24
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
    scan = openkbp.read_ct(patient)
    chin = np.flatnonzero(openkbp.read_organ(patient, "Mandible").voxels.any(axis=(1, 2)))[-1]
    kept = int(chin + BELOW_THE_JAW_MM / scan.grid.spacing_mm[0])
    return Volume(scan.voxels[:kept], scan.ijk_to_ras)


if __name__ == "__main__":
    run(app)
