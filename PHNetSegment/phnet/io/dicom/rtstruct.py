"""Writing an RT Structure Set, through pydicom."""

from __future__ import annotations

from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset, FileMetaDataset
from pydicom.dataelem import RawDataElement
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.uid import ImplicitVRLittleEndian, RTStructureSetStorage, generate_uid

import phnet
from phnet.errors import PHNetError
from phnet.io.dicom import source
from phnet.io.dicom.contours import Points, polygons
from phnet.io.dicom.frames import Frame
from phnet.io.dicom.series import Series
from phnet.io.export import Export, ascii_words, distinct
from phnet.organs import ANATOMY, SIDES, Organ
from phnet.volume import LPS_TO_RAS, Box, Segmentation

_STUDY_CLASS = "1.2.840.10008.3.1.2.3.1"  # what planning systems expect a study to be referred as
_KEPT_IF_THERE = "IssuerOfPatientID", "StudyDescription"
_LONGEST_NAME = 16
# By SNOMED code, the TG-263 names that are not just the organ's own word.
_TG263 = {"15825003": "A_Aorta", "64131007": "V_Venacava_I", "23451007": "Glnd_Adrenal"}


def write(export: Export, path: Path) -> None:
    """Unapproved contours on the source slices, named as TG-263 has it."""
    series, found = source.source_of(export), export.found()
    if not found:
        raise PHNetError("No organ was found, and a structure set cannot be empty.")
    result = _envelope(series)
    names = distinct((tg263_name(organ) for _, organ in found), _LONGEST_NAME)
    boxes = {layer: layer.boxes() for layer in export.layers}
    for number, ((layer, organ), name) in enumerate(zip(found, names, strict=True), 1):
        region = _item(
            ROINumber=number,
            ReferencedFrameOfReferenceUID=series.header.FrameOfReferenceUID,
            ROIName=name,
            ROIDescription=source.long_string(organ.name),
            ROIGenerationAlgorithm=export.method(organ),
        )
        contours = _item(
            ReferencedROINumber=number,
            ROIDisplayColor=list(organ.colour),
            ContourSequence=_contours(layer, organ, boxes[layer][organ.label], series),
        )
        result.StructureSetROISequence.append(region)
        result.ROIContourSequence.append(contours)
        result.RTROIObservationsSequence.append(_observation(number, organ))
    result.save_as(path, enforce_file_format=True)


def tg263_name(organ: Organ) -> str:
    """Capitalised words joined by underscores, with the side last, in 16 characters."""
    words = ascii_words(organ.name)
    plain = "_".join(
        w[0].upper() + w[1:]
        for w in words
        if not organ.side or w.lower() not in (organ.side, organ.side[0])
    )
    side = f"_{organ.side[0].upper()}" if organ.side else ""
    name = _TG263.get(organ.snomed.value if organ.snomed else "", plain or "Structure")
    return name[: _LONGEST_NAME - len(side)].rstrip("_") + side


def _envelope(series: Series) -> Dataset:
    header, now = series.header, datetime.now()
    images = {frame.file: _reference(frame, whole_file=True) for frame in series.frames}
    study = _item(
        ReferencedSOPClassUID=_STUDY_CLASS,
        ReferencedSOPInstanceUID=header.StudyInstanceUID,
        RTReferencedSeriesSequence=[
            _item(
                SeriesInstanceUID=header.SeriesInstanceUID,
                ContourImageSequence=list(images.values()),
            )
        ],
    )
    result = _item(
        SpecificCharacterSet="ISO_IR 192",
        SOPClassUID=RTStructureSetStorage,
        SOPInstanceUID=generate_uid(prefix=None),
        **source.patient_and_study(header),
        **{keyword: header.get(keyword) for keyword in _KEPT_IF_THERE if keyword in header},
        StudyInstanceUID=header.StudyInstanceUID,
        Modality="RTSTRUCT",
        SeriesInstanceUID=generate_uid(prefix=None),
        SeriesNumber=source.SERIES_NUMBER,
        SeriesDescription=source.DESCRIPTION,
        InstanceNumber=1,
        OperatorsName=None,
        Manufacturer=source.PRODUCT,
        SoftwareVersions=phnet.__version__,
        FrameOfReferenceUID=header.FrameOfReferenceUID,
        PositionReferenceIndicator=header.get("PositionReferenceIndicator"),
        StructureSetLabel=source.PRODUCT,
        StructureSetDate=f"{now:%Y%m%d}",
        StructureSetTime=f"{now:%H%M%S}",
        ReferencedFrameOfReferenceSequence=[
            _item(FrameOfReferenceUID=header.FrameOfReferenceUID, RTReferencedStudySequence=[study])
        ],
        StructureSetROISequence=[],
        ROIContourSequence=[],
        RTROIObservationsSequence=[],
        ApprovalStatus="UNAPPROVED",
    )
    result.file_meta = FileMetaDataset()
    result.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian  # explicit caps a contour at 64 kB
    return result


def _contours(layer: Segmentation, organ: Organ, box: Box, series: Series) -> list[Dataset]:
    slices, rows, columns = box
    return [
        _contour(points + np.array([columns.start, rows.start]), frame)
        for frame, index in zip(series.frames, series.stack.even_indices, strict=True)
        if slices.start <= index < slices.stop
        for points in polygons(layer.voxels[index, rows, columns] == organ.label)
    ]


def _contour(points: Points, frame: Frame) -> Dataset:
    contour = _item(
        ContourImageSequence=[_reference(frame)],
        ContourGeometricType="CLOSED_PLANAR",
        NumberOfContourPoints=len(points),
    )
    lps = (points @ frame.i_and_j.T + frame.origin) @ LPS_TO_RAS[:3, :3]
    # Given as bytes: pydicom's object for each decimal would take most of the time.
    text = "\\".join(f"{value:.9g}" for value in lps.round(4).ravel().tolist()).encode()
    text += b" " * (len(text) % 2)
    contour["ContourData"] = RawDataElement(
        Tag("ContourData"), "DS", len(text), text, 0, True, True
    )
    contour.set_original_encoding(True, True, "iso8859")
    return contour


def _observation(number: int, organ: Organ) -> Dataset:
    observation = _item(
        ObservationNumber=number,
        ReferencedROINumber=number,
        RTROIInterpretedType="ORGAN" if organ.snomed and organ.category == ANATOMY else None,
        ROIInterpreter=None,
    )
    if organ.snomed:
        kind = _code(source.coded(organ.snomed))
        if organ.side:
            kind.SegmentedPropertyTypeModifierCodeSequence = [
                _code(source.coded(SIDES[organ.side]))
            ]
        observation.RTROIIdentificationCodeSequence = [kind]
    return observation


def _reference(frame: Frame, whole_file: bool = False) -> Dataset:
    reference = _item(
        ReferencedSOPClassUID=frame.header.SOPClassUID,
        ReferencedSOPInstanceUID=frame.header.SOPInstanceUID,
    )
    if "PerFrameFunctionalGroupsSequence" in frame.header and not whole_file:
        reference.ReferencedFrameNumber = frame.index + 1
    return reference


def _code(code: Code) -> Dataset:
    return _item(
        CodeValue=code.value,
        CodingSchemeDesignator=code.scheme_designator,
        CodeMeaning=code.meaning,
    )


def _item(**values: object) -> Dataset:
    item = Dataset()
    for keyword, value in values.items():
        setattr(item, keyword, value)
    return item
