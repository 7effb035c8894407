"""Writing a DICOM Segmentation (SEG), through highdicom."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
from highdicom.color import CIELabColor
from highdicom.sr import CodedConcept
from pydicom import Dataset
from pydicom.sr.coding import Code

import phnet
from phnet.errors import PHNetError
from phnet.io.dicom import source
from phnet.io.dicom.series import Series
from phnet.io.export import Export, Method
from phnet.organs import SIDES, TISSUE, Organ

_ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")

warnings.filterwarnings("ignore", module="highdicom")  # they quote the patient's name


def write(export: Export, path: Path) -> None:
    """Binary frames on the source slices, without the empty ones."""
    try:
        result = _segmentation(export)
    except (ValueError, TypeError, AttributeError) as error:
        raise PHNetError(
            f"The scan's headers do not allow a DICOM segmentation: {error}"
        ) from error
    result.save_as(path)


def _segmentation(export: Export) -> Dataset:
    series, found = source.source_of(export), export.found()
    if not found:
        raise PHNetError("No organ was found, and a DICOM segmentation cannot be empty.")
    images, places = _images(export, series)
    indices = series.stack.even_indices[places]
    if len(export.layers) == 1:
        numbered = {organ.label: replace(organ, label=n) for n, (_, organ) in enumerate(found, 1)}
        pixels = export.layers[0].relabelled(numbered).voxels[indices]
    else:
        pixels = np.stack([layer.voxels[indices] == organ.label for layer, organ in found], -1)
    return highdicom.seg.Segmentation(
        source_images=images,
        pixel_array=pixels,
        segmentation_type="BINARY",
        segment_descriptions=[
            _description(n, organ, export.method(organ)) for n, (_, organ) in enumerate(found, 1)
        ],
        series_instance_uid=highdicom.UID(),
        series_number=source.SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer=source.PRODUCT,
        manufacturer_model_name=source.PRODUCT,
        software_versions=phnet.__version__,
        device_serial_number="none",
        content_label="ORGANS",
        series_description=source.DESCRIPTION,
        specific_character_set="ISO_IR 192",
    )


def _images(export: Export, series: Series) -> tuple[list[Dataset], list[int]]:
    """The source files to refer to, and the place in the series of each of their frames."""
    frames = series.frames
    if "PerFrameFunctionalGroupsSequence" not in series.header:
        used = np.any([layer.voxels.any(axis=(1, 2)) for layer in export.layers], axis=0)
        places = np.flatnonzero(used[series.stack.even_indices]).tolist()
        return [_completed(frames[place].header, series.header) for place in places], places
    if len(frames) != series.header.NumberOfFrames or len({f.file for f in frames}) > 1:
        raise PHNetError("A DICOM segmentation needs one whole multi-frame file. Use rtstruct.dcm.")
    return [_completed(series.header, series.header)], sorted(
        range(len(frames)), key=lambda n: frames[n].index
    )


def _completed(header: Dataset, first: Dataset) -> Dataset:
    """A copy as highdicom wants it: valid, and with the very same plane as the first slice."""
    shared = "ImageOrientationPatient", "PixelSpacing", "SliceThickness"
    values = source.patient_and_study(first) | {keyword: first.get(keyword) for keyword in shared}
    completed = Dataset(
        {element.tag: element for element in header if element.keyword not in values}
    )
    for keyword, value in values.items():
        setattr(completed, keyword, value)
    completed.file_meta = header.file_meta
    return completed


def _description(number: int, organ: Organ, method: Method) -> highdicom.seg.SegmentDescription:
    algorithm = highdicom.AlgorithmIdentificationSequence(
        source.PRODUCT, _ARTIFICIAL_INTELLIGENCE, phnet.__version__
    )
    description = highdicom.seg.SegmentDescription(
        segment_number=number,
        segment_label=source.long_string(organ.name),
        segmented_property_category=source.coded(organ.category if organ.snomed else TISSUE),
        segmented_property_type=source.coded(organ.snomed or TISSUE),
        anatomic_regions=[source.coded(organ.region)] if organ.region else None,
        algorithm_type=method,
        algorithm_identification=None if method == "MANUAL" else algorithm,
        display_color=CIELabColor.from_rgb(*organ.colour),
    )
    if organ.side:
        side = [CodedConcept.from_code(source.coded(SIDES[organ.side]))]
        if organ.region:
            description.AnatomicRegionSequence[0].AnatomicRegionModifierSequence = side
        else:
            kind = description.SegmentedPropertyTypeCodeSequence[0]
            kind.SegmentedPropertyTypeModifierCodeSequence = side
    return description
