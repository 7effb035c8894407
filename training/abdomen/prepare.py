#!/usr/bin/env python3
"""Make the `abdomen` model's data set, in nnU-Net's raw layout. See docs/training.md.

The source is a public copy of 18 Synapse (BTCV) scans as numbered PNG slices, without headers.
"""

import csv
import json
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from phnet.cli.running import new_app, run
from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.io import nifti
from phnet.volume import Volume

WINDOW_HU = (-125, 275)  # what the grey values 0 and 255 stand for
MASK_COLOURS = {
    "aorta": 0x0000FF,
    "gallbladder": 0x00FF00,
    "kidney_left": 0xFF0000,
    "kidney_right": 0x00FFFF,
    "liver": 0xFF00FF,
    "pancreas": 0xFFFF00,
    "spleen": 0x9400FF,
    "stomach": 0xC69774,
}
DESCRIPTION = {
    "description": "Eight abdominal organs in contrast-enhanced CT.",
    "reference": "Scans and labels: Landman et al. 2015, Multi-Atlas Labeling Beyond the Cranial "
    "Vault (Synapse). Their 8-bit preparation: Chen et al. 2021, TransUNet.",
    "licence": "For research only, as are the scans that it was trained on.",
    "channel_names": {"0": "CT"},
    "labels": {"background": 0} | {name: n for n, name in enumerate(MASK_COLOURS, 1)},
    "file_ending": ".nii.gz",
}

app = new_app()


@app.command()
def prepare(clone: Path, output: Path) -> None:
    """Turn CLONE, a checkout of hsnaved/Multi-Organ-Segmentation, into the data set OUTPUT."""
    check_target(output)
    pictures = clone / "Dataset" / "Prepared-data"
    # Each scan's geometry, in the order of the pictures. "Ts" is the PHNet paper's validation set.
    cases = list(csv.DictReader(Path(__file__).with_name("cases.csv").read_text().splitlines()))
    hu_of_grey = np.linspace(*WINDOW_HU, 256).round().astype(np.int16)
    label_of_colour = np.zeros(1 << 24, np.uint8)
    label_of_colour[list(MASK_COLOURS.values())] = range(1, len(MASK_COLOURS) + 1)
    numbers = range(1, 1)
    with writing(output) as draft:
        for case in cases:
            numbers = range(numbers.stop, numbers.stop + int(case["slices"]))
            pixel, gap = float(case["pixel_mm"]), float(case["slice_mm"])
            ijk_to_ras = np.diag([-pixel, -pixel, gap, 1])
            scan = hu_of_grey[read_colours(pictures / "3D-images", numbers) >> 16]
            mask = label_of_colour[read_colours(pictures / "masks", numbers)]
            for voxels, kind, ending in ((scan, "images", "_0000"), (mask, "labels", "")):
                path = draft / f"{kind}{case['part']}" / f"{case['name']}{ending}.nii.gz"
                path.parent.mkdir(parents=True, exist_ok=True)
                nifti.write_volume(Volume(voxels, ijk_to_ras), path)
        counts = {"numTraining": sum(case["part"] == "Tr" for case in cases)}
        (draft / "dataset.json").write_text(json.dumps(DESCRIPTION | counts, indent=2))


def read_colours(folder: Path, numbers: range) -> NDArray[np.uint32]:
    """Slices as 0xRRGGBB. A picture's rows run to the patient's left, so they are the i axis."""
    planes = []
    for number in numbers:
        path = folder / f"image{number:04d}.png"
        try:
            with Image.open(path) as picture:
                planes.append(np.asarray(picture.convert("RGBA")).view(">u4")[..., 0].T >> 8)
        except OSError as error:
            raise PHNetError(f"Cannot read {path}: {error.strerror or error}.") from error
    return np.stack(planes)


if __name__ == "__main__":
    run(app)
