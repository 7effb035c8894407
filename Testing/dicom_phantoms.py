"""The phantom as a scanner would store it. Each pixel is worked out from its DICOM place."""

from functools import cache

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, EnhancedCTImageStorage, ExplicitVRLittleEndian, generate_uid

from phantoms import BALLS

ROWS, COLUMNS, SPACING = 110, 126, (1.1, 1.0)  # the gap between rows comes first
EVEN = np.arange(-34, 35, 2.0)
UNEVEN = np.concatenate([np.arange(-36, -12, 4), np.arange(-12, 16, 2), np.arange(16, 36, 3)])
SUPINE = (1, 0, 0, 0, 1, 0)
TILTED = (1, 0, 0, 0, np.cos(0.3), -np.sin(0.3))
STUDY, FRAME_OF_REFERENCE = generate_uid(), generate_uid()
GEOMETRIES = {
    "plain": {},
    "tilted": {"orientation": TILTED},
    "uneven": {"heights": UNEVEN},
    "tilted and uneven": {"orientation": TILTED, "heights": UNEVEN},
    "prone": {"orientation": (-1, 0, 0, 0, -1, 0)},
    "feet first": {"orientation": (-1, 0, 0, 0, 1, 0), "heights": EVEN[::-1]},
}


def item(**values):
    made = Dataset()
    made.update(values)
    return made


def hounsfield(lps):
    ras = lps * (-1, -1, 1)
    values = np.where(np.linalg.norm(ras[..., :2] / (54, 42), axis=-1) < 1, 0, -1000)
    for centre, radius, hu in BALLS.values():
        values[np.linalg.norm(ras - centre, axis=-1) < radius] = hu
    return values


@cache
def plane(z, orientation):
    """A slice's origin, and its stored pixels."""
    along_row, down_column = np.reshape(orientation, (2, 3)) * np.array(SPACING)[::-1, None]
    rows, columns = np.indices((ROWS, COLUMNS))[..., None]
    origin = ((0, 0, z) - (COLUMNS - 1) / 2 * along_row - (ROWS - 1) / 2 * down_column).round(3)
    stored = hounsfield(origin + columns * along_row + rows * down_column) + 1024
    return origin, stored.astype("<u2").tobytes()


def slices(heights=EVEN, orientation=SUPINE, **changes):
    series, made = generate_uid(), []
    for number, z in enumerate(heights, 1):
        origin, pixels = plane(z, tuple(orientation))
        image = item(
            SpecificCharacterSet="ISO_IR 100", SOPClassUID=CTImageStorage,
            SOPInstanceUID=generate_uid(), ImageType=["ORIGINAL", "PRIMARY", "AXIAL"],
            PatientName="Prüfkörper^Test", PatientID="phantom-1", PatientBirthDate="19700101",
            PatientSex="O", StudyInstanceUID=STUDY, StudyDate="20200102", StudyTime="030405",
            StudyID="7", AccessionNumber="A1", ReferringPhysicianName="", Modality="CT",
            SeriesInstanceUID=series, SeriesNumber=2, SeriesDescription="Abdomen venous",
            FrameOfReferenceUID=FRAME_OF_REFERENCE, PositionReferenceIndicator="",
            InstanceNumber=number, ImagePositionPatient=origin.tolist(), SliceThickness=2,
            ImageOrientationPatient=np.round(orientation, 5).tolist(), PixelSpacing=list(SPACING),
            Rows=ROWS, Columns=COLUMNS, SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2",
            BitsAllocated=16, BitsStored=12, HighBit=11, PixelRepresentation=0, RescaleSlope=1,
            RescaleIntercept=-1024, PixelData=pixels,
        )  # fmt: skip
        image.update(changes)
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        made.append(image)
    return made


def enhanced(images):
    """The same slices as one multi-frame file, in a shuffled order."""
    images = [images[n] for n in np.random.default_rng(0).permutation(len(images))]
    whole = images[0]
    whole.PerFrameFunctionalGroupsSequence = [
        item(PlanePositionSequence=[item(ImagePositionPatient=image.ImagePositionPatient)])
        for image in images
    ]
    groups = {
        "PlaneOrientationSequence": ["ImageOrientationPatient"],
        "PixelMeasuresSequence": ["PixelSpacing", "SliceThickness"],
        "PixelValueTransformationSequence": ["RescaleSlope", "RescaleIntercept"],
    }
    shared = {g: [item(**{k: whole.pop(k).value for k in keys})] for g, keys in groups.items()}
    whole.SharedFunctionalGroupsSequence = [item(**shared)]
    whole.PixelData = b"".join(image.PixelData for image in images)
    whole.SOPClassUID, whole.NumberOfFrames = EnhancedCTImageStorage, len(images)
    del whole.ImagePositionPatient
    return [whole]


def save(images, folder, prefix="IM"):
    """Without endings, and with names that say nothing of the order."""
    folder.mkdir(parents=True, exist_ok=True)
    for image, n in zip(images, np.random.default_rng(1).permutation(len(images)), strict=True):
        image.save_as(folder / f"{prefix}{n}", enforce_file_format=True)
    return folder
