"""A scan as a DICOM series, to time the DICOM reader and writers on."""

from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, generate_uid

from phnet.volume import LPS_TO_RAS, Volume


def write_series(scan: Volume, folder: Path) -> None:
    folder.mkdir()
    ijk_to_lps, spacing = LPS_TO_RAS @ scan.ijk_to_ras, scan.grid.spacing_mm
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    image.SOPClassUID, image.Modality = CTImageStorage, "CT"
    image.RescaleSlope, image.RescaleIntercept = 1, 0
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"):
        setattr(image, keyword, generate_uid())
    image.SliceThickness, *image.PixelSpacing = spacing.round(5).tolist()
    image.ImageOrientationPatient = (
        (ijk_to_lps[:3, :2] / spacing[:0:-1]).T.ravel().round(6).tolist()
    )
    for k, pixels in enumerate(scan.voxels):
        image.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
        image.ImagePositionPatient = (ijk_to_lps @ (0, 0, k, 1))[:3].round(4).tolist()
        image.save_as(folder / f"{k}.dcm", enforce_file_format=True)
