"""Stretch a real CT to a benchmark's size: `python sized_scan.py INPUT OUTPUT [small|SLICES]`.

The usual size is 512x512x300. The whole field of view is kept, so the body fills the new volume as
it did the old one. For more slices, the scan is mirrored end to end.
"""

import sys

import nibabel
import numpy as np
from isal import igzip
from scipy import ndimage

USUAL = (512, 512, 300), (0.76, 0.76, 1.5)
SMALL = (256, 256, 80), (1.4, 1.4, 5.0)

if __name__ == "__main__":
    source, wanted = nibabel.Nifti1Image.from_filename(sys.argv[1]), "".join(sys.argv[3:])
    size, spacing_mm = SMALL if wanted == "small" else USUAL
    voxels = np.asarray(source.dataobj).astype(np.int16)
    voxels = ndimage.zoom(voxels, np.divide(size, voxels.shape), order=1)
    more = int(wanted) - size[2] if wanted.isdigit() else 0
    voxels = np.pad(np.asfortranarray(voxels), ((0, 0), (0, 0), (0, more)), mode="symmetric")
    ijk_to_ras = np.array(source.affine)
    ijk_to_ras[:3, :3] *= spacing_mm / np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    with igzip.open(sys.argv[2], "wb") as file:
        nibabel.Nifti1Image(voxels, ijk_to_ras).to_stream(file)
