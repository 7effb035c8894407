"""Stretch a real CT to the benchmark's size: `python usual_scan.py INPUT OUTPUT [SLICES]`.

The whole field of view is kept, so the body fills the new volume as it did the old one. For more
slices, the scan is mirrored end to end.
"""

import sys

import nibabel
import numpy as np
from isal import igzip
from scipy import ndimage

SIZE, SPACING_MM = (512, 512, 300), (0.76, 0.76, 1.5)

if __name__ == "__main__":
    source = nibabel.Nifti1Image.from_filename(sys.argv[1])
    voxels = np.asarray(source.dataobj).astype(np.int16)
    voxels = ndimage.zoom(voxels, np.divide(SIZE, voxels.shape), order=1)
    slices = int(sys.argv[3]) if len(sys.argv) > 3 else SIZE[2]
    voxels = np.pad(voxels, ((0, 0), (0, 0), (0, slices - SIZE[2])), mode="symmetric")
    ijk_to_ras = np.array(source.affine)
    ijk_to_ras[:3, :3] *= SPACING_MM / np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    with igzip.open(sys.argv[2], "wb") as file:
        nibabel.Nifti1Image(voxels, ijk_to_ras).to_stream(file)
