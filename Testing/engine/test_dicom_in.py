import shutil
import zipfile

import gdcm
import numpy as np
import pydicom
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from pydicom.uid import SecondaryCaptureImageStorage

from dicom_phantoms import EVEN, GEOMETRIES, UNEVEN, enhanced, save, slices
from phantoms import BALLS, ball, dice, in_ras_order, ras_of_voxels, threshold_model
from phnet import PHNetError, read_volume, segment
from phnet.errors import NoScanError
from phnet.io import limits


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save(slices(), tmp_path_factory.mktemp("plain"))


def assert_same(path, plain, **options):
    ours, expected = read_volume(path, **options), read_volume(plain)
    assert np.array_equal(ours.voxels, expected.voxels)
    assert np.allclose(ours.ijk_to_ras, expected.ijk_to_ras)


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_every_geometry_gives_the_organs_in_their_true_place(tmp_path, geometry):
    scan = read_volume(save(slices(**GEOMETRIES[geometry]), tmp_path))
    result = segment(scan, threshold_model())
    for name, (centre, _, _) in BALLS.items():
        assert dice(result.mask(name), ball(scan, name)) > 0.93
        assert np.abs(ras_of_voxels(scan)[result.mask(name)].mean(axis=0) - centre).max() < 0.5


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_itks_conversion_of_the_series_reads_the_same(plain, tmp_path, ending):
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(str(plain)))
    SimpleITK.WriteImage(image, tmp_path / f"scan{ending}", True)
    assert_same(tmp_path / f"scan{ending}", plain)
    assert in_ras_order(read_volume(plain)).min() == -1000


SYNTAXES = ["JPEG2000Lossless", "JPEGLosslessProcess14_1", "JPEGLSLossless", "RLELossless"]


def compress(folder, syntax):
    for path in folder.iterdir():
        reader, change, writer = (
            gdcm.ImageReader(),
            gdcm.ImageChangeTransferSyntax(),
            gdcm.ImageWriter(),
        )
        reader.SetFileName(str(path))
        assert reader.Read()
        change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
        change.SetInput(reader.GetImage())
        assert change.Change()
        writer.SetFileName(str(path))
        writer.SetFile(reader.GetFile())
        writer.SetImage(change.GetOutput())
        assert writer.Write()
    assert pydicom.dcmread(folder / "IM0").file_meta.TransferSyntaxUID.is_compressed
    return folder


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_compressed_slices_read_the_same(plain, tmp_path, syntax, signed):
    images = slices()
    for image in images if signed else []:
        image.PixelData = (image.pixel_array.astype("<i2") - 1024).tobytes()
        image.update(
            {"PixelRepresentation": 1, "RescaleIntercept": 0, "BitsStored": 16, "HighBit": 15}
        )
    assert_same(compress(save(images, tmp_path), syntax), plain)


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_damaged_compressed_slice_never_ends_the_process(tmp_path, syntax):
    path = compress(save(slices(EVEN[:3]), tmp_path), syntax) / "IM1"
    data, refusals = path.read_bytes(), []
    start = data.index(b"\xe0\x7f\x10\x00") + 28
    for place in range(start, start + 60, 2):
        path.write_bytes(data[:place] + bytes(4) + data[place + 4 :])
        try:
            read_volume(tmp_path)
        except PHNetError as error:
            refusals.append(str(error))
    assert refusals
    assert all("IM1 is damaged" in text for text in refusals)


def test_an_enhanced_multi_frame_file_reads_the_same(plain, tmp_path):
    assert_same(save(enhanced(slices()), tmp_path), plain)
    assert_same(tmp_path / "IM0", plain)


def test_files_without_a_preamble_read_the_same(plain, tmp_path):
    for n, image in enumerate(slices()):
        del image.file_meta
        image.save_as(tmp_path / f"{n}.ima", implicit_vr=True, little_endian=True)
    assert_same(tmp_path, plain)


def test_each_slice_has_its_own_rescale(plain, tmp_path):
    images = slices()
    images[20].PixelData = (images[20].pixel_array * 2).tobytes()
    images[20].RescaleSlope = 0.5
    assert_same(save(images, tmp_path), plain)


def test_the_one_suitable_series_is_taken_from_a_cluttered_study_and_from_its_zip(plain, tmp_path):
    study = tmp_path / "étude 肝"
    images = slices()
    key = slices([0], (1, 0, 0, 0, 0, -1), SeriesInstanceUID=images[0].SeriesInstanceUID)
    save(images + key, study / "a.b")
    save(slices(EVEN[:3], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"]), study, "scout")
    save(slices(EVEN[:9], Modality="PT"), study / "pet")
    save(slices([0], Modality="SR"), study, "report")
    (study / "README.txt").write_text("Burnt by the viewer")
    (study / "a.b" / "._IM3").write_bytes(b"\0\5\26\7")
    assert_same(study, plain, modality="CT")
    assert_same(shutil.make_archive(tmp_path / "study", "zip", study), plain, modality="CT")


def test_several_series_are_listed_to_choose_from(plain, tmp_path):
    images = slices()
    save(images, tmp_path)
    save(slices(EVEN[:5], SeriesNumber=3, SeriesDescription="Thorax"), tmp_path, "other")
    with pytest.raises(
        PHNetError, match=r"(?s)--series.*2: CT, 35 slices.*3: CT, 5 slices, 'Thorax'"
    ):
        read_volume(tmp_path)
    for name in ("2", "abdomen VENOUS", images[0].SeriesInstanceUID):
        assert_same(tmp_path, plain, series=name)
    with pytest.raises(PHNetError, match=r"(?s)no series 9.*Thorax"):
        read_volume(tmp_path, series="9")


def test_an_mr_is_not_taken_for_a_ct(tmp_path):
    with pytest.raises(PHNetError, match=r"(?s)no CT series.*MR, 35 slices"):
        read_volume(save(slices(Modality="MR"), tmp_path), modality="CT")


@pytest.mark.parametrize("numbered", [True, False])
@pytest.mark.parametrize(
    ("heights", "gone"), [(EVEN, [10]), (EVEN, [1]), (EVEN, [10, 11, 12, 20]), (UNEVEN, [10])]
)
def test_missing_slices_are_named(tmp_path, heights, gone, numbered):
    for n, image in enumerate(slices(heights, **({} if numbered else {"InstanceNumber": None}))):
        if n not in gone:
            image.save_as(tmp_path / f"s{n}", enforce_file_format=True)
    with pytest.raises(PHNetError, match=f"slices are missing.*between s{gone[0] - 1} and"):
        read_volume(tmp_path)


def test_missing_slices_side_by_side_are_not_taken_for_a_wider_step(tmp_path):
    with pytest.raises(PHNetError, match="slices are missing"):
        read_volume(save([s for n, s in enumerate(slices()) if n not in (10, 12)], tmp_path))


def test_a_doubled_slice_is_named(plain, tmp_path):
    shutil.copytree(plain, tmp_path / "ct")
    shutil.copy(plain / "IM4", tmp_path / "ct" / "IM4 (1)")
    with pytest.raises(PHNetError, match=r"doubled.*IM4 and IM4 \(1\)"):
        read_volume(tmp_path / "ct")


def test_a_slice_off_to_the_side_is_named(tmp_path):
    images = slices()
    images[9].ImagePositionPatient[0] += 20
    with pytest.raises(PHNetError, match=r"not in one line.*20 mm off"):
        read_volume(save(images, tmp_path))


@pytest.mark.parametrize("kept", [140, 400, 700, 1000, 20_000])
@pytest.mark.parametrize("which", [0, 4])
def test_a_truncated_slice_is_never_passed_over(tmp_path, kept, which):
    for n, image in enumerate(slices(EVEN[:8])):
        image.save_as(tmp_path / f"s{n}", enforce_file_format=True)
    (path := tmp_path / f"s{which}").write_bytes(path.read_bytes()[:kept])
    with pytest.raises(PHNetError, match=f"s{which} is damaged or cut short"):
        read_volume(tmp_path)


@given(st.dictionaries(st.integers(132, 1100), st.integers(0, 255), min_size=1, max_size=6))
def test_a_garbled_header_gives_a_scan_or_a_refusal(tmp_path_factory, changes):
    folder = save(slices(EVEN[:5]), tmp_path_factory.mktemp("garbled"))
    data = bytearray((folder / "IM2").read_bytes())
    for place, value in changes.items():
        data[place] = value
    (folder / "IM2").write_bytes(data)
    try:
        outcome = read_volume(folder).voxels.shape[1:] == (110, 126)
    except PHNetError as error:
        outcome = str(folder) in str(error)
    assert outcome


def test_a_zips_pixels_are_unpacked_once(tmp_path, monkeypatch):
    images = slices(EVEN[:4])
    for image in images:
        image.Rows = image.Columns = 256
        image.PixelData = np.random.default_rng(0).integers(0, 999, 256**2, np.int16).tobytes()
    path = shutil.make_archive(tmp_path / "ct", "zip", save(images, tmp_path / "ct"))
    sizes, unpack = [], zipfile.ZipExtFile._update_crc
    monkeypatch.setattr(
        zipfile.ZipExtFile,
        "_update_crc",
        lambda f, data: sizes.append(len(data)) or unpack(f, data),
    )
    stored = read_volume(path).voxels.nbytes
    assert stored < sum(sizes) < 1.5 * stored


def test_a_cut_zip_and_one_past_the_limit_are_refused(plain, tmp_path, monkeypatch):
    path = tmp_path / "ct.zip"
    shutil.make_archive(tmp_path / "ct", "zip", plain)
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_BYTES", 10_000)
        patch.delattr(zipfile.ZipFile, "open")  # nothing may be unpacked
        with pytest.raises(PHNetError, match="unpacks to"):
            read_volume(path)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(PHNetError, match="cut short"):
        read_volume(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"Rows": 60000, "Columns": 60000}, "claims 60000x60000"),
        ({"PixelSpacing": [900, 900]}, "spans"),
    ],
)
def test_a_series_past_the_limits_is_refused_by_its_headers(tmp_path, changes, cause):
    with pytest.raises(PHNetError, match=cause):
        read_volume(save(slices(EVEN[:4], **changes), tmp_path))


def test_damage_in_another_series_or_a_stray_file_does_not_matter(plain, tmp_path):
    save(slices(), tmp_path)
    save(slices([0], Modality="MR", PixelSpacing=None), tmp_path, "mr")
    save(
        slices([0], SOPClassUID=SecondaryCaptureImageStorage, ImageOrientationPatient=None),
        tmp_path,
        "dose",
    )
    (tmp_path / "INDEX.DAT").write_bytes(b"\2\0\0\0" + bytes(range(200)))
    assert_same(tmp_path, plain)


def test_a_ct_without_positions_is_a_fault_and_not_just_no_scan(tmp_path):
    with pytest.raises(PHNetError, match="ImagePositionPatient is missing") as raised:
        read_volume(save(slices(EVEN[:4], ImagePositionPatient=None), tmp_path), modality="CT")
    assert not isinstance(raised.value, NoScanError)


def test_two_equal_holes_side_by_side_are_noticed_without_numbers(tmp_path):
    with pytest.raises(PHNetError, match="slices are missing"):
        read_volume(
            save(slices(np.delete(EVEN, [18, 19, 20, 22, 23, 24]), InstanceNumber=None), tmp_path)
        )


def test_phases_that_share_a_series_can_be_chosen(plain, tmp_path):
    images = slices(AcquisitionNumber=1)
    late = slices(
        AcquisitionNumber=2, RescaleIntercept=-1000, SeriesInstanceUID=images[0].SeriesInstanceUID
    )
    with pytest.raises(PHNetError, match=r"(?s)2\.1: CT.*2\.2: CT"):
        read_volume(save(images + late, tmp_path))
    assert_same(tmp_path, plain, series="2.1")
    assert read_volume(tmp_path, series="2.2").voxels.min() == -976
