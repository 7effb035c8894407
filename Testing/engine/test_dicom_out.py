"""DICOM results, read back by dcmqi and plastimatch, and checked by dciodvfy."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Polygon

from dicom_phantoms import GEOMETRIES, enhanced, save, slices
from phantoms import BALLS, ORGANS, ball, dice, ras_of_voxels
from phnet import PHNetError, Segmentation, read_volume, write_segmentation
from phnet.io.dicom.contours import polygons
from phnet.io.dicom.rtstruct import tg263_name
from phnet.organs import organ_named

SOURCES = {name: lambda options=options: slices(**options) for name, options in GEOMETRIES.items()}
SOURCES["enhanced"] = lambda: enhanced(slices())
FORMATS = ["seg.dcm", "rtstruct.dcm"]


def program(name, *arguments):
    path = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    if path is None:
        pytest.skip(f"{name} is not installed")
    return subprocess.run(
        [path, *map(str, arguments)], capture_output=True, text=True, errors="replace"
    )


def hollow_organs(scan):
    """The balls, with a hole through the liver that holds an island."""
    liver = ball(scan, "liver")
    from_axis = np.linalg.norm(ras_of_voxels(scan)[..., :2] - BALLS["liver"][0][:2], axis=-1)
    liver &= (from_axis > 9) | (from_axis < 3)
    labels = (5 * liver + 200 * ball(scan, "kidney_left")).astype(np.uint8)
    return Segmentation(labels, scan.ijk_to_ras, ORGANS)


def written(images, tmp_path, format):
    scan = read_volume(save(images, tmp_path / "ct"))
    write_segmentation(result := hollow_organs(scan), tmp_path / f"out.{format}", scan=scan)
    return result, tmp_path / f"out.{format}"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a source's images and its result's file, which are made once and only read."""

    @cache
    def make(source, format):
        images = SOURCES[source]()
        return images, written(images, tmp_path_factory.mktemp("exported"), format)[1]

    return make


def on_the_scan(path, tmp_path):
    """Another program's image on the series' grid, as ITK reads that."""
    names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "ct"))
    image, grid = SimpleITK.ReadImage(path), SimpleITK.ReadImage(names)
    nearest = SimpleITK.Resample(image, grid, interpolator=SimpleITK.sitkNearestNeighbor)
    return SimpleITK.GetArrayFromImage(nearest) > 0


@pytest.mark.parametrize("geometry", ["plain", "prone", "feet first"])
def test_dcmqi_gets_our_segments_back_voxel_for_voxel(tmp_path, geometry):
    result, path = written(SOURCES[geometry](), tmp_path, "seg.dcm")
    done = program(
        "segimage2itkimage", "--inputDICOM", path, "--outputDirectory", tmp_path, "-p", "q"
    )
    assert done.returncode == 0, done.stderr
    for number, organ in enumerate(ORGANS, 1):
        assert np.array_equal(
            on_the_scan(tmp_path / f"q-{number}.nrrd", tmp_path), result.mask(organ.name)
        )
    (kidney,) = json.loads((tmp_path / "q-meta.json").read_text())["segmentAttributes"][1]
    assert kidney["SegmentedPropertyTypeCodeSequence"]["CodeValue"] == "64033007"
    assert kidney["SegmentedPropertyTypeModifierCodeSequence"]["CodeValue"] == "7771000"
    assert (kidney["SegmentAlgorithmType"], kidney["SegmentLabel"]) == ("AUTOMATIC", "kidney_left")
    assert kidney["recommendedDisplayRGBValue"] == pytest.approx(ORGANS[1].colour, abs=25)


@pytest.mark.parametrize("geometry", ["plain", "prone", "feet first"])
def test_plastimatch_gets_our_structures_back_with_their_holes(tmp_path, geometry):
    result, path = written(SOURCES[geometry](), tmp_path, "rtstruct.dcm")
    names = SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(tmp_path / "ct"))
    SimpleITK.WriteImage(
        SimpleITK.DICOMOrient(SimpleITK.ReadImage(names), "LPS"), tmp_path / "ct.mha"
    )
    options = "--fixed", tmp_path / "ct.mha", "--output-prefix", tmp_path / "masks"
    assert program("plastimatch", "convert", "--input", path, *options).returncode == 0
    for name, organ in (("Liver", "liver"), ("Kidney_L", "kidney_left")):
        assert (
            dice(on_the_scan(tmp_path / f"masks/{name}.mha", tmp_path), result.mask(organ)) >= 0.98
        )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("source", SOURCES)
def test_dciodvfy_finds_no_error(exported, source, format):
    report = program("dciodvfy", exported(source, format)[1]).stderr
    assert ("Segmentation" if format == "seg.dcm" else "RTStructureSet") in report
    assert [line for line in report.splitlines() if line.startswith("Error")] == []


@pytest.mark.parametrize("source", SOURCES)
def test_each_frame_of_a_segmentation_lies_on_the_source_slice_that_it_names(exported, source):
    images, path = exported(source, "seg.dcm")
    seg = pydicom.dcmread(path)
    by_uid, ours, theirs = {image.SOPInstanceUID: image for image in images}, [], []
    for groups, frame in zip(seg.PerFrameFunctionalGroupsSequence, seg.pixel_array, strict=True):
        if groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber == 2:
            (reference,) = groups.DerivationImageSequence[0].SourceImageSequence
            pixels = by_uid[reference.ReferencedSOPInstanceUID].pixel_array.reshape(
                -1, *frame.shape
            )
            theirs.append(pixels[reference.get("ReferencedFrameNumber", 1) - 1] == 1024 - 200)
            ours.append(frame > 0)
    assert dice(np.array(ours), np.array(theirs)) > 0.95


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_contours_lie_on_their_source_slices_in_short_decimals(exported, geometry):
    images, path = exported(geometry, "rtstruct.dcm")
    structures = pydicom.dcmread(path)
    by_uid = {image.SOPInstanceUID: image for image in images}
    for contour in structures.ROIContourSequence[1].ContourSequence:
        assert max(map(len, contour.get_item("ContourData").value.split(b"\\"))) <= 16
        image = by_uid[contour.ContourImageSequence[0].ReferencedSOPInstanceUID]
        points = np.reshape(contour.ContourData, (contour.NumberOfContourPoints, 3))
        normal = np.cross(*np.reshape(image.ImageOrientationPatient, (2, 3)))
        assert np.abs((points - image.ImagePositionPatient) @ normal).max() < 1e-3
        assert np.linalg.norm(points - (26, 8, -10), axis=1) == pytest.approx(12, abs=1.3)
    assert structures.ApprovalStatus == "UNAPPROVED"
    assert {roi.ROIGenerationAlgorithm for roi in structures.StructureSetROISequence} == {
        "AUTOMATIC"
    }


@pytest.mark.parametrize("format", FORMATS)
def test_patient_and_study_are_kept_and_the_series_is_new(exported, format):
    images, path = exported("plain", format)
    result = pydicom.dcmread(path)
    for keyword in (
        "PatientName",
        "PatientID",
        "StudyInstanceUID",
        "StudyDate",
        "FrameOfReferenceUID",
    ):
        assert result[keyword].value == images[0][keyword].value
    assert result.SeriesInstanceUID != images[0].SeriesInstanceUID
    assert len(read_volume(path.parent).voxels) == 35  # our result beside its scan is no series


@pytest.mark.parametrize("format", FORMATS)
def test_an_anonymised_series_can_be_referred_to(tmp_path, format):
    images = slices()
    for image in images:
        del image.PatientName, image.PatientSex, image.AccessionNumber, image.StudyID
        image.update({"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "03:04:05"})
    images[20].ImageOrientationPatient = [1, 1e-6, 0, 0, 1, 0]
    result = pydicom.dcmread(written(images, tmp_path, format)[1])
    assert (result.PatientName, result.PatientBirthDate, result.PatientID) == ("", "", "phantom-1")


@pytest.mark.parametrize("format", FORMATS)
def test_a_result_that_cannot_refer_to_its_source_is_refused(tmp_path, format):
    scan, path = read_volume(save(slices(), tmp_path / "ct")), tmp_path / f"out.{format}"
    result = hollow_organs(scan)
    for given_result, given_scan, cause in (
        (result, None, "must be DICOM"),
        (result.cropped((slice(5, None),) * 3), scan, "does not lie"),
        (replace(result, voxels=result.voxels * 0), scan, "No organ"),
    ):
        with pytest.raises(PHNetError, match=cause):
            write_segmentation(given_result, path, scan=given_scan)
    assert [p.name for p in tmp_path.iterdir()] == ["ct"]


@given(st.integers(0, 10**6), st.floats(0.2, 0.9))
def test_polygons_enclose_just_the_masks_pixels(seed, share):
    mask = np.random.default_rng(seed).random((9, 11)) < share
    centres = np.argwhere(np.ones_like(mask))[:, ::-1] + (0.01, 0.003)  # off any keyhole's line
    inside = sum((Polygon(p).contains_points(centres) for p in polygons(mask)), np.zeros(mask.size))
    assert np.array_equal(inside.reshape(mask.shape), mask)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("aorta", "A_Aorta"),
        ("Right Kidney", "Kidney_R"),
        ("parotid_L", "Parotid_L"),
        ("gallbladder", "Gallbladder"),
        ("left lésion of the upper lobe", "Lesion_Of_The_L"),
        ("肝", "Structure"),
    ],
)
def test_tg263_names(name, expected):
    assert tg263_name(organ_named(name, 1)) == expected


@pytest.mark.parametrize("format", FORMATS)
def test_a_name_and_a_code_of_different_sides_are_refused(tmp_path, format):
    scan = read_volume(save(slices(), tmp_path / "ct"))
    renamed = ORGANS[0], replace(ORGANS[1], name="kidney_right")
    with pytest.raises(PHNetError, match="terminology of kidney_right says left"):
        write_segmentation(
            replace(hollow_organs(scan), organs=renamed), tmp_path / f"out.{format}", scan=scan
        )
