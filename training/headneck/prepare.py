#!/usr/bin/env python3
"""Make the `headneck` model's data set, one folder a case. See docs/training.md."""

import json
import shutil
from pathlib import Path

import numpy as np
from scipy import ndimage

from phnet.cli.running import new_app, run
from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.io import read_volume, write_volume
from phnet.volume import Volume
from phnet_train.data import openkbp

ORGANS = {
    "Brainstem": "brainstem",
    "Esophagus": "esophagus",
    "Larynx": "larynx",
    "LeftParotid": "parotid_left",
    "Mandible": "mandible",
    "RightParotid": "parotid_right",
    "SpinalCord": "spinal_cord",
}
ALSO_IN_THE_TRUNK = ("esophagus", "spinal_cord")
THINNEST_NECK_MM2 = 6000
DESCRIPTION = {
    "description": "Seven organs at risk in head-and-neck CT.",
    "reference": "Scans and contours: Babier et al. 2021, OpenKBP (MIT licence). Abdominal scans, "
    "as examples of no organ: Landman et al. 2015 (Synapse), prepared by Chen et al. 2021.",
    "licence": "For research only, as are the abdominal scans that it was trained on.",
}

app = new_app()


@app.command()
def prepare(clone: Path, abdomen: Path, output: Path) -> None:
    """Make OUTPUT of CLONE, a checkout of ababier/open-kbp, and the abdomen model's data set."""
    check_target(output)
    trunks = sorted(abdomen.glob("imagesTr/*_0000.nii.gz"))
    if not trunks or not (clone / "provided-data").is_dir():
        raise PHNetError(f"{clone} must be OpenKBP's checkout, and {abdomen} the abdomen set.")
    with writing(output) as draft:
        for part in ("train", "validation"):
            for ct in sorted(clone.glob(f"provided-data/{part}-pats/pt_*/ct.csv")):
                write_patient(ct.parent, draft / part / f"pt_{int(ct.parent.name[3:]):03d}")
        for path in trunks:
            write_trunk(path, draft / "train" / f"trunk_{path.name.removesuffix('_0000.nii.gz')}")
        (draft / "dataset.json").write_text(json.dumps(DESCRIPTION, indent=2))


def write_patient(patient: Path, case: Path) -> None:
    """Beyond the treated region, the source keeps only the contoured organs' voxels. That would
    give the answer away, so only the longest run of whole slices is kept.
    """
    scan = openkbp.read_ct(patient)
    areas_mm2 = (scan.voxels > -1000).sum(axis=(1, 2)) * scan.grid.spacing_mm[1:].prod()
    runs = ndimage.find_objects(ndimage.label(areas_mm2 >= THINNEST_NECK_MM2)[0])
    box = (max((run for (run,) in runs), key=lambda r: r.stop - r.start), slice(None), slice(None))
    write_volume(scan.cropped(box), case / "ct.nii.gz")
    for source, name in ORGANS.items():
        if (patient / f"{source}.csv").exists():
            mask = openkbp.read_organ(patient, source).cropped(box)
            if mask.voxels.any():
                write_volume(mask, case / "segmentations" / f"{name}.nii.gz")


def write_trunk(path: Path, case: Path) -> None:
    """The head's organs get empty masks, as absent. The two others are not contoured."""
    scan = read_volume(path)
    nothing = Volume(np.zeros(scan.voxels.shape, np.uint8), scan.ijk_to_ras)
    for name in set(ORGANS.values()) - set(ALSO_IN_THE_TRUNK):
        write_volume(nothing, case / "segmentations" / f"{name}.nii.gz")
    shutil.copy(path, case / "ct.nii.gz")


if __name__ == "__main__":
    run(app)
