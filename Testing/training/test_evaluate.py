import csv
import math
import shutil
from dataclasses import astuple

import numpy as np
import pytest
import torch
from monai import metrics
from scipy import ndimage

from phnet import load_model
from phnet.volume import Grid
from phnet_train.cli.evaluate import main
from phnet_train.evaluation import Score
from phnet_train.metrics import Agreement, Detection, compare, detect
from phnet_train.report import Estimate, summarise, write_report

GRID = Grid((12, 20, 30), np.diag([0.5, 2, 3, 1]))  # i steps 0.5 mm, j 2 mm and k 3 mm


def box(*slices):
    mask = np.zeros(GRID.shape, bool)
    mask[slices] = True
    return mask


def table(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.parametrize(("voxel", "mm"), [((7, 5, 5), 6), ((5, 7, 5), 4), ((6, 7, 5), 5)])
def test_two_voxels_are_as_far_apart_as_in_the_patient(voxel, mm):
    assert compare(box(5, 5, 5), box(*voxel), GRID) == Agreement(0, 0, 0, 0, mm, mm)


def test_a_rod_and_a_longer_one():
    # 21 voxels against 11 of them. The 10 others are 0.5 to 5 mm away; two are within 1 mm.
    found = compare(box(5, 5, slice(0, 21)), box(5, 5, slice(0, 11)), GRID)
    expected = 100 * 22 / 32, 100 * 11 / 21, 100 * (11 + 13) / 32, 100 * 10 / 11, 5, 4.5
    assert astuple(found) == pytest.approx(expected)


def test_missing_and_invented_organs():
    nothing, diagonal = np.zeros(GRID.shape, bool), math.hypot(36, 40, 15)
    assert compare(nothing, nothing, GRID) is None
    missed, invented = compare(nothing, box(5, 5, 5), GRID), compare(box(5, 5, 5), nothing, GRID)
    assert astuple(missed) == pytest.approx((0, 0, 0, 100, diagonal, diagonal))
    assert (invented.dice, math.isnan(invented.nvd)) == (0, True)


@pytest.mark.parametrize("seed", range(5))
def test_metrics_agree_with_monai(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, *GRID.shape)), 2)
    result, reference = noise > 0.02
    pair = [torch.tensor(mask)[None, None] for mask in (result, reference)]
    geometry = {"include_background": True, "spacing": (3.0, 2.0, 0.5)}
    found = compare(result, reference, GRID, tolerance_mm=2.2)
    assert (found.dice, found.iou, found.surface_dice, found.hd_mm, found.hd95_mm) == pytest.approx(
        (
            100 * metrics.compute_dice(*pair).item(),
            100 * metrics.compute_iou(*pair).item(),
            100 * metrics.compute_surface_dice(*pair, [2.2], **geometry).item(),
            metrics.compute_hausdorff_distance(*pair, **geometry).item(),
            metrics.compute_hausdorff_distance(*pair, percentile=95, **geometry).item(),
        ),
        rel=1e-4,
    )


def test_an_interval_is_students():
    # The standard error is 10 / sqrt(3), and t is 4.303 for two degrees of freedom.
    assert astuple(Estimate.of([70, 80, 90, math.nan])) == pytest.approx((80, 24.84), abs=0.01)
    assert math.isnan(Estimate.of([70]).margin)


def test_the_mean_weighs_organs_alike_whatever_their_number_of_cases():
    dices = ("a", "liver", 90), ("b", "liver", 100), ("a", "spleen", 50)
    scores = [Score(case, organ, Agreement(dice, 0, 0, 0, 0, 0)) for case, organ, dice in dices]
    assert summarise(scores)[-1].estimates["dice"].mean == 72.5


def test_a_rare_organs_doubt_widens_the_means_interval():
    dices = [(n, "liver", 95) for n in range(40)] + [
        (n, "tumour", d) for n, d in enumerate((20, 90, 55, 85))
    ]
    mean = summarise([Score(str(n), organ, Agreement(d, 0, 0, 0, 0, 0)) for n, organ, d in dices])[
        -1
    ]
    assert mean.estimates["dice"].margin > 16  # half the tumours' standard error is 8


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_report([Score("=1+1", "-é, x", Agreement(1, 1, 1, math.nan, 1, 1))], tmp_path, 1)
    (row,) = table(tmp_path / "cases.csv")
    assert (row["case"], row["organ"], row["nvd"]) == ("'=1+1", "'-é, x", "")


def test_another_tools_masks_are_scored(command, dataset, tmp_path):
    arguments = dataset, "-o", tmp_path / "report", "--masks", tmp_path
    status, _, errors = command(main, *arguments)
    assert status == 2
    assert "0 for case_3" in errors
    shutil.copy(dataset / "labelsTs/case_3.nii.gz", tmp_path / "case_3_0000.nii.gz")
    assert command(main, *arguments)[0] == 0
    mean = table(tmp_path / "report/organs.csv")[-1]
    assert (mean["organ"], float(mean["dice"]), float(mean["hd_mm"])) == ("mean", 100, 0)
    assert "exists already" in command(main, *arguments)[2]


def test_masks_are_scored_without_torch(python, dataset, tmp_path):
    code = "import sys; sys.modules['torch'] = None; import phnet_train.cli.evaluate as e; e.main()"
    done = python("-c", code, dataset, "-o", tmp_path / "report", "--masks", dataset / "labelsTs")
    assert done.returncode == 0, done.stderr
    assert float(table(tmp_path / "report/organs.csv")[-1]["dice"]) == 100


def test_record_puts_the_figures_on_the_card(command, dataset, threshold_file, tmp_path):
    model = shutil.copy(threshold_file, tmp_path)
    assert command(main, dataset, "-o", tmp_path / "report", "--model", model, "--record")[0] == 0
    card = load_model(model).description.card
    reported = {row["organ"]: float(row["dice"]) for row in table(tmp_path / "report/cases.csv")}
    assert {a.organ: a.dice for a in card.accuracy} == pytest.approx(reported, abs=1e-3)
    assert (card.measured_on, min(reported.values()) > 85) == ("1 held-out scans", True)


def test_record_takes_the_builders_texts_and_names_a_wrong_one(
    command, dataset, threshold_file, tmp_path
):
    model, texts = shutil.copy(threshold_file, tmp_path), tmp_path / "card.toml"
    arguments = dataset, "-o", tmp_path / "report", "--model", model, "--record", "--card", texts
    texts.write_text('failure = "Children"')
    status, _, errors = command(main, *arguments)
    assert (status, "'failure'" in errors, (tmp_path / "report").exists()) == (2, True, False)
    texts.write_text('failures = """\nChildren under 12 kg ± 2\n"""', "utf-8-sig")
    assert command(main, *arguments)[0] == 0
    card = load_model(model).description.card
    assert (card.failures, len(card.accuracy)) == ("Children under 12 kg ± 2", 2)


def test_lesions_found_and_false_alarms_are_counted():
    reference = box(1, 1, slice(1, 4)) | box(1, 1, slice(6, 9)) | box(5, 5, 5)
    result = box(1, 1, slice(3, 7)) | box(9, 9, 9) | box(9, 15, 9)
    assert detect(result, reference) == Detection(pieces=3, pieces_found=2, false_alarms=2)
    assert detect(result, box(slice(0))) == Detection(0, 0, 3)
