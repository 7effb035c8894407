"""Stretch a real CT to the benchmark's size: `python usual_scan.py INPUT OUTPUT`.

The whole field of view is kept, so the body fills the new volume as it did the old one.
"""

import sys

import nibabel
import numpy as np
from scipy import ndimage

SIZE, SPACING_MM = (512, 512, 300), (0.76, 0.76, 1.5)

if __name__ == "__main__":
    source = nibabel.Nifti1Image.from_filename(sys.argv[1])
    voxels = np.asarray(source.dataobj).astype(np.int16)
    voxels = ndimage.zoom(voxels, np.divide(SIZE, voxels.shape), order=1)
    ijk_to_ras = np.array(source.affine)
    ijk_to_ras[:3, :3] *= SPACING_MM / np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    nibabel.Nifti1Image(voxels, ijk_to_ras).to_filename(sys.argv[2])
