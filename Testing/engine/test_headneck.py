"""The bundled head-and-neck model, on a real chest: it holds three of the organs."""

import numpy as np
import pytest

from phnet import load_model, measure, segment


@pytest.fixture(scope="module")
def found(sample):
    return segment(sample, load_model("headneck"))


def test_no_organ_of_the_head_is_found_in_a_chest(found):
    assert {organ.name for organ in found.found()} <= {"esophagus", "spinal_cord", "larynx"}


def test_the_larynx_is_in_the_scans_top_slices_which_show_its_cartilages(sample, found):
    larynx = next(row for row in measure(sample, found) if row.organ == "larynx")
    assert larynx.status == "cut"
    assert found.upright().mask("larynx")[-1].any()
    assert larynx.height_mm < 25


@pytest.mark.xfail(strict=True, reason="it finds 90 mm of it")
def test_the_spinal_cord_goes_on_into_the_chest(sample, found):
    assert next(row for row in measure(sample, found) if row.organ == "spinal_cord").height_mm > 100


def test_the_spinal_cord_is_soft_tissue_behind_the_aorta(sample, sample_result, found):
    cord = next(row for row in measure(sample, found) if row.organ == "spinal_cord")
    assert 0 < cord.mean_hu < 100
    assert cord.width_mm < 40
    assert cord.height_mm > 3 * cord.width_mm
    both = found.mask("spinal_cord"), sample_result.mask("aorta")
    cord_ras, aorta_ras = (
        sample.ijk_to_ras @ [*np.argwhere(m).mean(axis=0)[::-1], 1] for m in both
    )
    assert 20 < aorta_ras[1] - cord_ras[1] < 100
