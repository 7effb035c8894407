"""Files that other programs wrote. They are not ours to ship, so they may be absent."""

import numpy as np
import pytest

from phnet import PHNetError, measure, read_volume, segment


@pytest.fixture
def samples(root):
    folder = root.parent / "shared/data/samples"
    if not folder.is_dir():
        pytest.skip("the sample files of slicerio and TotalSegmentator are not here")
    return folder


def test_a_thin_slab_has_its_liver_flagged_as_cut(samples, abdomen):
    scan = read_volume(samples / "example_ct_sm.nii.gz")
    liver = next(row for row in measure(scan, segment(scan, abdomen)) if row.organ == "liver")
    assert liver.status == "cut"
    assert liver.volume_ml > 500


def test_an_mr_is_refused(samples, abdomen):
    with pytest.raises(PHNetError, match="Hounsfield"):
        segment(read_volume(samples / "example_mr_sm.nii.gz"), abdomen)


def test_slicers_own_files(samples, abdomen):
    scan, labels = (read_volume(samples / n) for n in ("CTChest4.nrrd", "Segmentation.seg.nrrd"))
    assert labels.grid.matches(scan.grid)
    assert np.any(segment(scan, abdomen).mask("liver"))
    with pytest.raises(PHNetError, match="Hounsfield"):
        segment(labels, abdomen)
    with pytest.raises(PHNetError, match="2 values a voxel"):
        read_volume(samples / "SegmentationOverlapping.seg.nrrd")
