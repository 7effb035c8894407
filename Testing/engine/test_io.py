import gc
import gzip

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from phantoms import AXIS_ORDERS, ORGANS, phantom, save_nifti, stored_as
from phnet import PHNetError, Segmentation, read_volume, write_segmentation
from phnet.io import files_of, nifti

ENDINGS = [".nii", ".nii.gz", ".seg.nrrd"]
TILT = Rotation.from_euler("xyz", (10, -20, 30), degrees=True).as_matrix()


def labels(order=AXIS_ORDERS[0], axes=TILT):
    scan = stored_as(phantom((9, 8, 7), (0.7, 1.1, 3), axes), *order)
    voxels = np.random.default_rng(0).choice(np.uint8([0, 5, 200]), scan.voxels.shape)
    return Segmentation(voxels, scan.ijk_to_ras, ORGANS)


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_format_keeps_voxels_and_geometry_in_every_axis_order(tmp_path, ending):
    for n, order in enumerate(AXIS_ORDERS):
        written = labels(order)
        write_segmentation(written, tmp_path / f"{n}{ending}")
        read = read_volume(tmp_path / f"{n}{ending}")
        assert np.array_equal(read.voxels, written.voxels)
        assert np.allclose(read.ijk_to_ras, written.ijk_to_ras, atol=1e-4)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_mostly_empty_volume_is_read_whole_into_memory_of_its_own(tmp_path, ending):
    voxels = np.zeros((40, 256, 256), np.uint8)
    voxels[[0, 17, 39], [0, 100, 255], [0, 3, 255]] = 5
    write_segmentation(Segmentation(voxels, np.eye(4), ORGANS), path := tmp_path / f"a{ending}")
    first = read_volume(path).voxels
    gc.collect()
    read_volume(path).voxels[:] = 200
    assert np.array_equal(first, voxels)


@pytest.mark.parametrize("name", ["a b.1.NII.GZ", "é 肝脏.nii", "é 肝脏.v2.SEG.NRRD"])
def test_names_as_people_give_them(tmp_path, name):
    write_segmentation(labels(), tmp_path / "新 folder" / name)
    assert np.array_equal(read_volume(tmp_path / "新 folder" / name).voxels, labels().voxels)
    assert [path.name for path in (tmp_path / "新 folder").iterdir()] == [name]


@pytest.mark.parametrize(
    "variant", ["metres", "microns", "scaled", "big-endian", "float", "4D", "NIfTI-2", "extension"]
)
def test_a_nifti_variant_reads_as_the_clean_file(tmp_path, variant):
    scan = phantom((20, 16, 8), (6, 6, 9))
    voxels, matrix = scan.voxels.T, scan.ijk_to_ras.copy()
    matrix[:3] *= {"metres": 1e-3, "microns": 1e3}.get(variant, 1)
    voxels = {
        "scaled": ((voxels + 1024) * 2).astype(np.uint16),
        "float": voxels.astype(np.float64),
        "4D": voxels[..., None],
    }.get(variant, voxels)
    kind = nibabel.Nifti2Image if variant == "NIfTI-2" else nibabel.Nifti1Image
    header = kind.header_class(endianness=">" if variant == "big-endian" else "<")
    image = kind(voxels, matrix, header, dtype=voxels.dtype)
    image.header.set_xyzt_units({"metres": "meter", "microns": "micron"}.get(variant, "mm"), "sec")
    if variant == "scaled":
        image.header.set_slope_inter(0.5, -1024)
    if variant == "extension":
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"x" * 900))
    nibabel.save(image, tmp_path / "scan.nii.gz")
    read = read_volume(tmp_path / "scan.nii.gz")
    assert np.array_equal(read.voxels, scan.voxels)
    assert np.allclose(read.ijk_to_ras, scan.ijk_to_ras, atol=1e-3)


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("kept", [0, 0.05, 0.6, 0.97])
def test_a_truncated_file_is_refused_by_name(tmp_path, capfd, ending, kept):
    path = tmp_path / f"cut{ending}"
    noise = np.random.default_rng(0).integers(0, 255, (30, 30, 30), np.uint8)
    write_segmentation(Segmentation(noise, np.eye(4), ORGANS), path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(PHNetError, match=r"Cannot read .*cut\."):
        read_volume(path)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("ending", [".nii.gz", ".seg.nrrd"])
def test_a_flipped_bit_in_compressed_voxels_is_noticed(tmp_path, ending):
    path = tmp_path / f"scan{ending}"
    noise = np.random.default_rng(0).integers(0, 256, (60, 60, 60), np.uint8)
    write_segmentation(Segmentation(noise, np.eye(4), ORGANS), path)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(PHNetError, match=r"damaged|cut short"):
        read_volume(path)


@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "zipped.nii.gz", "a.nrrd", "a.mha", "a.zip", "a.dcm", "a.txt"]
)
def test_a_file_that_is_no_image_is_refused(tmp_path, name):
    text = b"Dear colleague, " * 100
    (tmp_path / name).write_bytes(gzip.compress(text) if "zipped" in name else text)
    with pytest.raises(PHNetError, match=name):
        read_volume(tmp_path / name)


@given(st.dictionaries(st.integers(0, 347), st.integers(0, 255), min_size=1, max_size=40))
def test_a_garbled_nifti_header_is_read_or_refused_but_never_crashes(tmp_path_factory, changes):
    path = save_nifti(phantom((9, 8, 7)), tmp_path_factory.mktemp("garbled") / "scan.nii")
    data = bytearray(path.read_bytes())
    for place, value in changes.items():
        data[place] = value
    path.write_bytes(data)
    try:
        outcome = read_volume(path).voxels.ndim == 3
    except PHNetError as error:
        outcome = "scan.nii" in str(error)
    assert outcome


@pytest.mark.parametrize("ending", [".nii", ".nrrd", ".mha"])
@pytest.mark.parametrize(
    ("shape", "vector", "cause"),
    [
        ((8, 8), False, "2D"),
        ((3, 8, 8, 8), False, "series|time"),
        ((8, 8, 8, 3), True, "series|colour"),
    ],
)
def test_what_is_not_one_3d_scan_is_named(tmp_path, ending, shape, vector, cause):
    image = SimpleITK.GetImageFromArray(np.zeros(shape, np.uint8), isVector=vector)
    SimpleITK.WriteImage(image, tmp_path / f"scan{ending}")
    with pytest.raises(PHNetError, match=cause):
        read_volume(tmp_path / f"scan{ending}")


def test_a_header_that_claims_terabytes_is_refused(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "big.nii").write_bytes(header.binaryblock + bytes(1000))
    fields = "type: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\nencoding: raw"
    (tmp_path / "big.nrrd").write_text(f"NRRD0004\n{fields}\n\nabc")
    for name in ("big.nii", "big.nrrd"):
        with pytest.raises(PHNetError, match="30000x30000x30000"):
            read_volume(tmp_path / name)


def test_a_file_without_sides_is_refused(tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((4, 4, 4), np.int16), None), tmp_path / "a.nii")
    fields = "type: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw"
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\n{fields}\n\n12345678")
    (tmp_path / "b.nrrd").write_text(f"NRRD0004\n{fields}\nspace: scanner-xyz\n\n12345678")
    for name in ("a.nii", "a.nrrd", "b.nrrd"):
        with pytest.raises(PHNetError, match="left and right are unknown"):
            read_volume(tmp_path / name)


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_sheared_grid_is_kept(tmp_path, ending):
    sheared = labels(axes=np.array([[1, 0, 0], [0, 1, 0.3], [0, 0, 1]]))
    write_segmentation(sheared, tmp_path / f"a{ending}")
    assert np.allclose(read_volume(tmp_path / f"a{ending}").ijk_to_ras, sheared.ijk_to_ras)


def test_an_existing_file_is_kept_unless_asked(tmp_path):
    path = tmp_path / "a.nii"
    path.write_text("mine")
    with pytest.raises(PHNetError, match="exists already"):
        write_segmentation(labels(), path)
    assert path.read_text() == "mine"
    write_segmentation(labels(), path, overwrite=True)
    assert np.array_equal(read_volume(path).voxels, labels().voxels)


def test_a_full_disk_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def fill_the_disk(export, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(nifti, "write", fill_the_disk)
    (tmp_path / "a.nii").write_text("mine")
    with pytest.raises(PHNetError, match="No space left"):
        write_segmentation(labels(), tmp_path / "a.nii", overwrite=True)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.nii": "mine"}


@pytest.mark.parametrize("ending", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_a_hole_in_compressed_voxels_is_noticed(tmp_path, ending):
    noise = np.random.default_rng(0).normal(0, 20, (40, 60, 60)).astype(np.int16)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(noise), tmp_path / f"a{ending}", True)
    path = max(tmp_path.iterdir(), key=lambda path: path.stat().st_size)
    data = path.read_bytes()
    for place in range(5000, len(data) - 600, len(data) // 6):
        path.write_bytes(data[:place] + bytes(512) + data[place + 512 :])
        with pytest.raises(PHNetError, match=r"damaged|cut short"):
            read_volume(tmp_path / f"a{ending}")


def test_a_nrrd_in_centimetres(tmp_path):
    fields = "type: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\nspace: RAS\n"
    fields += 'space directions: (.1,0,0) (0,.1,0) (0,0,.3)\nspace units: "cm" "cm" "cm"'
    (tmp_path / "a.nrrd").write_text(f"NRRD0004\n{fields}\n\n12345678")
    assert np.allclose(read_volume(tmp_path / "a.nrrd").ijk_to_ras, np.diag([1, 1, 3, 1]))


MHD = "NDims = 3\nDimSize = 2 2 2\nElementType = MET_UCHAR\nElementDataFile = "
NHDR = (
    "NRRD0004\ntype: uchar\ndimension: 3\nsizes: 2 2 2\nencoding: raw\nspace: LPS\n"
    "space directions: (1,0,0) (0,1,0) (0,0,1)\ndata file: "
)


@pytest.mark.parametrize(
    ("name", "header"), [("ct.mhd", MHD), ("ct.nhdr", NHDR)], ids=["mhd", "nhdr"]
)
@pytest.mark.parametrize("files", ["s_%02d.raw 0 1 1", "LIST\ns_00.raw\ns_01.raw"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_header_with_a_file_for_each_slice_knows_them(tmp_path, name, header, files, newline):
    slices = [tmp_path / "s_00.raw", tmp_path / "s_01.raw"]
    for value, path in enumerate([*slices, tmp_path / "other.raw"]):
        path.write_bytes(bytes([value] * 4))
    (tmp_path / name).write_text(f"{header}{files}\n", newline=newline)
    assert read_volume(tmp_path / name).voxels[:, 0, 0].tolist() == [0, 1]
    assert files_of(tmp_path / name) == [tmp_path / name, *slices]
