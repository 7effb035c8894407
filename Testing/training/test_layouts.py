"""The layouts whose masks have names, and the check of a whole set."""

import json
import shutil
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch

from named_sets import (
    both_balls,
    small_scan,
    write_case_folder,
    write_case_folders,
    write_nrrd,
    write_segments,
    write_slicer_case,
)
from phantoms import ORGANS, ball, save_nifti, write_dataset
from phnet import PHNetError, Volume, read_volume
from phnet_train.cli.train import main as train_main
from phnet_train.data.check import check
from phnet_train.data.checked import Checked
from phnet_train.data.dataset import open_dataset
from phnet_train.evaluation import score
from phnet_train.loss import dice_and_cross_entropy
from phnet_train.patches import Patches
from phnet_train.setting_up import set_up
from phnet_train.workplace import working_in

SCAN = small_scan(0)
LIVER, KIDNEY = both_balls(SCAN).values()
NOTHING = np.zeros_like(LIVER)


def read_all(folder):
    dataset = open_dataset(folder)
    return [dataset.read(case) for case in dataset.cases("Tr")]


def holds_the_balls(case):
    return all(np.array_equal(case.mask.mask(n), m) for n, m in both_balls(case.scan).items())


def summary_of(folder):
    dataset = open_dataset(folder)
    with working_in(folder.parent / "run") as cache:
        return Checked.of(dataset, cache).summary()


def declare(folder, **values):
    path = folder / "dataset.json"
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | values))


@pytest.mark.parametrize(
    ("scan_name", "mask_name"),
    [
        ("{}.nrrd", "{}.seg.nrrd"),
        ("{}.nii.gz", "{} Segmentation.SEG.NRRD"),
        ("{}/3 Abdomen 1.5.nrrd", "{}/Segmentation.seg.nrrd"),
        ("images/{}.nrrd", "labels/{}_seg.seg.nrrd"),
        ("{}.nrrd", "segmentations/{}.seg.nrrd"),
        ("imagesTr/{}_0000.nii.gz", "labelsTr/{}.seg.nrrd"),
    ],
)
def test_slicers_files_are_paired_as_people_keep_them(tmp_path, scan_name, mask_name):
    for n, name in enumerate(["a.1_0007", "é 病"]):
        scan, path = small_scan(n), tmp_path / scan_name.format(name)
        (write_nrrd if path.suffix == ".nrrd" else save_nifti)(scan, path)
        segments = list(both_balls(scan).items())[:: 1 - 2 * n]  # so their values differ by case
        write_segments(tmp_path / "draft.nrrd", scan, segments, first_value=1 + 6 * n)
        (target := tmp_path / mask_name.format(name)).parent.mkdir(exist_ok=True)
        (tmp_path / "draft.nrrd").rename(target)
        (target.parent / f"._{target.name}").write_text("from macOS")
    dataset = open_dataset(tmp_path)
    assert [case.name for case in dataset.cases("Tr")] == ["a.1_0007", "é 病"]
    assert dataset.channels == ("CT",)
    assert all(map(holds_the_balls, read_all(tmp_path)))


def test_a_folder_a_case_is_read_with_its_masks_below_or_beside_the_scan(tmp_path):
    write_case_folders(tmp_path)
    for path in (tmp_path / "s1/segmentations").iterdir():
        mask = read_volume(path)
        save_nifti(Volume(mask.voxels * 255, mask.ijk_to_ras), tmp_path / "s1" / path.name)
    shutil.rmtree(tmp_path / "s1/segmentations")
    assert [holds_the_balls(case) for case in read_all(tmp_path)] == [True] * 3


def test_folders_named_as_held_out_are_never_trained_on(tmp_path):
    for part, count in (("train", 4), ("validation_set", 1), ("External Test", 1), ("holdout", 1)):
        write_case_folders(tmp_path / part, count)
    (tmp_path / "meta.csv").write_text("image_id;age;split\ns2;50;train\ns3;60;test", "utf-8-sig")
    dataset = open_dataset(tmp_path)
    assert {case.scan_paths[0].parents[1].name for case in dataset.cases("Tr")} == {"train"}
    assert (len(dataset.cases("Tr")), len(dataset.cases("Ts"))) == (3, 4)


@pytest.mark.parametrize("layout", ["folders", "slicer"])
def test_a_missing_mask_is_not_contoured_and_an_empty_one_is_absent(tmp_path, layout):
    folder = tmp_path / "set"
    for name, kidney in (("a", KIDNEY), ("b", NOTHING), ("c", None)):
        masks = {"liver": LIVER} | ({} if kidney is None else {"kidney_left": kidney})
        if layout == "folders":
            write_case_folder(folder / name, SCAN, masks)
        else:
            write_slicer_case(folder, name, SCAN, masks.items())
    cases = read_all(folder)
    assert [case.uncontoured for case in cases] == [set(), set(), {"kidney_left"}]
    assert ["kidney_left", "1", "1", "1", "1"] in [
        r.split()[:5] for r in summary_of(folder).split("\n")
    ]

    dataset = open_dataset(folder)
    scores = score(lambda *_: cases[0].mask, dataset, dataset.cases("Tr"))
    kidneys = {s.case: s.agreement.dice for s in scores if s.organ == "kidney_left"}
    assert kidneys == {"a": 100, "b": 0}


def test_a_label_map_is_complete_unless_it_is_declared_partial(dataset):
    mask = read_volume(path := dataset / "labelsTr/case_0.nii.gz")
    save_nifti(Volume(mask.voxels * (mask.voxels == 5), mask.ijk_to_ras), path)
    assert read_all(dataset)[0].uncontoured == set()
    declare(dataset, partial_labels=True)
    assert [case.uncontoured for case in read_all(dataset)] == [{"kidney_left"}, set(), set()]


def test_nnunets_ignore_label_is_no_organ_and_is_not_scored(dataset):
    truth = read_all(dataset)[0].mask
    mask = read_volume(path := dataset / "labelsTr/case_0.nii.gz")
    mask.voxels[14:] = 201
    save_nifti(mask, path)
    declare(dataset, labels={"background": 0, "liver": 5, "kidney_left": 200, "ignore": 201})
    data = open_dataset(dataset)
    assert [organ.name for organ in data.organs] == ["liver", "kidney_left"]
    assert truth.voxels[14:].any()
    scores = score(lambda *_: truth, data, data.cases("Tr")[:1])
    assert [s.agreement.dice for s in scores] == [100, 100]


@pytest.mark.parametrize("order", [1, -1])
def test_the_smaller_of_two_overlapping_segments_wins_and_that_is_reported(tmp_path, order):
    tumour = LIVER & np.roll(LIVER, 7, axis=2)
    write_slicer_case(tmp_path / "set", "a", SCAN, [("liver", LIVER), ("tumour", tumour)][::order])
    (case,) = read_all(tmp_path / "set")
    assert case.mask.mask("tumour").sum() == tumour.sum()
    assert case.mask.mask("liver").sum() == LIVER.sum() - tumour.sum()
    assert "tumour overlaps liver in 1 cases" in summary_of(tmp_path / "set")


def test_case_and_spacing_are_ignored_and_segments_of_one_name_are_joined(tmp_path):
    write_slicer_case(tmp_path, "a", SCAN, [("Lymph Node", LIVER), ("lymph_node ", KIDNEY)])
    write_slicer_case(tmp_path, "b", SCAN, [("lymphnode", LIVER)])
    write_slicer_case(tmp_path, "c", SCAN, [("Lymph Node", KIDNEY)])
    sizes = [case.mask.mask("Lymph Node").sum() for case in read_all(tmp_path)]
    assert sizes == [LIVER.sum() + KIDNEY.sum(), LIVER.sum(), KIDNEY.sum()]
    assert [organ.name for organ in open_dataset(tmp_path).organs] == ["Lymph Node"]


def test_near_misses_are_listed_and_a_rename_map_settles_them(tmp_path):
    names = ["Lesion", "lesion", "Segment_1", "lesions", "leison", "Lesion 2", "lesion final"]
    for n, name in enumerate(names):
        write_slicer_case(tmp_path, f"c{n}", SCAN, [(name, LIVER), ("scratch", KIDNEY)])
    with pytest.raises(PHNetError) as error:
        read_all(tmp_path)
    assert all(f"'{name}' (in c{n})" in str(error.value) for n, name in list(enumerate(names))[2:])
    assert "scratch" not in str(error.value)
    rename = {"Segment_1": "lesion", "leison": "lesion", "lesion*": "lesion", "scratch": None}
    declare(tmp_path, rename=rename)
    assert [organ.name for organ in open_dataset(tmp_path).organs] == ["lesion"]
    assert [np.count_nonzero(c.mask.voxels) for c in read_all(tmp_path)] == [LIVER.sum()] * 7


@pytest.mark.parametrize("names", [("parotid_left", "parotid_right"), ("Parotid_L", "Parotid_R")])
def test_two_sides_are_no_near_miss_even_if_no_case_has_both(tmp_path, names):
    for name in names:
        write_case_folder(tmp_path / name, SCAN, {name: LIVER})
    assert [len(case.uncontoured) for case in read_all(tmp_path)] == [1, 1]


def as_mr(scan, gain=1):
    return Volume((scan.voxels.clip(-300) + 300) * gain, scan.ijk_to_ras)


def test_channels_are_named_by_their_files_but_never_after_a_patient(tmp_path):
    for n in range(3):
        folder, scan = tmp_path / f"Name{n}", small_scan(n)
        write_case_folder(folder, scan, both_balls(scan))
        (folder / "ct.nii.gz").unlink()
        save_nifti(as_mr(scan), folder / f"Name{n}_flair.nii.gz")
        save_nifti(as_mr(scan, 2), folder / f"Name{n}_surname.nii.gz")
    assert open_dataset(tmp_path).channels == ("FLAIR", "MR")
    assert [case.channels[0].voxels.max() for case in read_all(tmp_path)] == [1000] * 3
    (tmp_path / "Name1/Name1_surname.nii.gz").rename(tmp_path / "Name1/Name1_adc.nii.gz")
    with pytest.raises(PHNetError, match="Name1 has the scans"):
        read_all(tmp_path)


def test_the_decathlons_fourth_axis_holds_the_channels(dataset):
    for path in (dataset / "imagesTr").iterdir():
        scan = read_volume(path)
        stacked = np.stack([as_mr(scan, gain).voxels.T for gain in (1, 2)], axis=-1)
        image = nibabel.Nifti1Image(stacked, scan.ijk_to_ras)
        nibabel.save(image, path.with_name(path.name.replace("_0000", "")))
        path.unlink()
    declare(dataset, channel_names={"1": "T2", "0": "ADC"})
    assert open_dataset(dataset).channels == ("ADC", "T2")
    case = read_all(dataset)[0]
    assert (case.scan.voxels.max(), case.channels[0].voxels.max()) == (500, 1000)
    assert holds_the_balls(case)


def test_a_ct_among_mr_scans_is_named(tmp_path):
    for n in range(4):
        write_slicer_case(tmp_path / "set", f"c{n}", as_mr(SCAN) if n < 3 else SCAN, [("a", LIVER)])
    with pytest.raises(PHNetError, match=r"^c3: The scan looks like a CT"):
        summary_of(tmp_path / "set")


def test_twenty_faults_are_listed_at_once_and_nothing_is_left(command, tmp_path):
    folder = write_dataset(tmp_path / "set", training=22, held_out=0)

    def changed(path, change):
        volume = read_volume(path)
        save_nifti(Volume(change(volume.voxels), volume.ijk_to_ras), path)

    for n in range(20):
        scan = folder / f"imagesTr/case_{n}_0000.nii.gz"
        mask = folder / f"labelsTr/case_{n}.nii.gz"
        match n % 7:
            case 0:
                mask.unlink()
            case 1:
                scan.unlink()
            case 2:
                scan.write_bytes(scan.read_bytes()[:300])
            case 3:
                changed(mask, lambda voxels: voxels[1:])
            case 4:
                changed(mask, lambda voxels: voxels + 7)
            case 5:
                changed(scan, lambda voxels: voxels + 1024)
            case 6:
                shutil.copy(scan, scan.with_name(f"case_{n}_0001.nii.gz"))
    status, _, errors = command(train_main, folder, "-o", tmp_path / "runs/a")
    assert status == 2
    listed = errors.partition("The data set has 20 faults.\n")[2].splitlines()
    assert sorted(line.split()[0].rstrip(":") for line in listed) == sorted(
        f"case_{n}" for n in range(20)
    )
    assert not list((tmp_path / "runs").iterdir())


def test_each_fault_of_a_case_folder_is_listed(tmp_path):
    folder = write_case_folders(tmp_path / "set")
    masks = folder / "s0/segmentations"
    save_nifti(Volume(LIVER + 2 * KIDNEY.astype(np.uint8), SCAN.ijk_to_ras), masks / "liver.nii.gz")
    (masks / "kidney_left.nii.gz").write_bytes(b"")
    shutil.rmtree(folder / "s1/segmentations")
    other = small_scan(5)
    write_nrrd(small_scan(2), folder / "x.nrrd")
    write_segments(folder / "x.seg.nrrd", other, [("liver", ball(other, "liver"))])
    write_segments(folder / "y.seg.nrrd", other, [("liver", ball(other, "liver"))])
    with pytest.raises(PHNetError, match="5 faults") as error:
        summary_of(folder)
    for cause in ("one organ's mask", "Cannot read", "has no masks", "grids differ", "no scan of"):
        assert cause in str(error.value)


def test_a_folder_without_cases_is_told_the_layouts(command, tmp_path):
    status, _, errors = command(train_main, tmp_path, "-o", tmp_path / "run")
    assert status == 2
    assert "CASE.seg.nrrd" in errors


def test_files_that_slicer_wrote_make_a_case(root, tmp_path):
    samples = root.parent / "shared/data/samples"
    if not samples.is_dir():
        pytest.skip("Slicer's sample files are not at hand")
    for name in ("CTChest4.nrrd", "SegmentationOverlapping.seg.nrrd"):
        (tmp_path / "chest").mkdir(exist_ok=True)
        shutil.copy(samples / name, tmp_path / "chest")
    (case,) = read_all(tmp_path)
    assert case.overlaps
    assert case.scan.voxels[case.mask.mask("right lung")].mean() < -500


def test_a_label_map_beside_the_scan_is_never_a_channel(tmp_path):
    folder = write_case_folders(tmp_path / "set")
    for n in range(3):
        labels = Volume(
            both_balls(small_scan(n))["liver"].astype(np.uint8), small_scan(n).ijk_to_ras
        )
        save_nifti(labels, folder / f"s{n}/combined_labels.nii.gz")
    assert "Channels: CT." in summary_of(folder)
    for path in folder.glob("*/combined_labels.nii.gz"):
        path.rename(path.with_name("truth.nii.gz"))
    with pytest.raises(PHNetError, match="s0: One of its scans looks like a label map"):
        summary_of(folder)


def test_channels_are_ordered_by_their_roles_and_not_their_series_numbers(tmp_path):
    for name, numbers in (("a", (3, 4)), ("b", (9, 10))):
        write_segments(tmp_path / name / "Segmentation.seg.nrrd", SCAN, [("liver", LIVER)])
        for gain, number in enumerate(numbers, 1):
            write_nrrd(as_mr(SCAN, gain), tmp_path / name / f"{number} Ax T{gain} FS.nrrd")
    assert open_dataset(tmp_path).channels == ("T1", "T2")
    assert [case.scan.voxels.max() for case in read_all(tmp_path)] == [500, 500]


def test_no_cases_name_becomes_an_organs(tmp_path):
    for name in ("Name_A", "Name_B", "Name_C"):
        write_case_folder(tmp_path / "own" / name, SCAN, {f"{name}_liver_mask": LIVER})
        write_case_folder(tmp_path / "other" / name[-1].lower(), SCAN, {f"{name * 2} liver": LIVER})
    assert [organ.name for organ in open_dataset(tmp_path / "own").organs] == ["liver"]
    with pytest.raises(PHNetError, match="No two cases have a mask of one name"):
        read_all(tmp_path / "other")


def test_names_are_checked_against_those_of_a_model_that_is_fine_tuned(tmp_path):
    write_case_folder(tmp_path / "a", SCAN, {"Kidney_L": KIDNEY, "liver tumour": LIVER})
    kept = open_dataset(tmp_path).keeping(ORGANS)
    assert [organ.name for organ in kept.organs] == ["liver", "kidney_left", "liver tumour"]
    assert not kept.training.faults
    write_case_folder(tmp_path / "b", SCAN, {"livver": LIVER})
    with pytest.raises(PHNetError, match="may be the model's 'liver'"):
        open_dataset(tmp_path).keeping(ORGANS).cases("Tr")


def test_an_uncontoured_lesion_may_lie_within_a_contoured_organ(asked, tmp_path):
    tumour = LIVER & np.roll(LIVER, 4, axis=2)
    write_case_folder(tmp_path / "set/a", SCAN, {"liver": LIVER, "tumour": tumour})
    write_case_folder(tmp_path / "set/b", SCAN, {"liver": LIVER})
    dataset, cpu = open_dataset(tmp_path / "set"), torch.device("cpu")
    truth = dataset.read(dataset.cases("Tr")[0]).mask
    (liver,) = score(lambda *_: truth, dataset, dataset.cases("Tr")[1:])
    assert liver.agreement.dice == 100
    with working_in(asked.folder) as cache:
        setup = set_up(replace(asked, dataset=dataset, fold=None), cache, cpu, None, None)
        batch = Patches(setup.scans[1:], 3, setup.state.plan, cpu, setup.nestings).draw(0)
    guess = batch.classes * torch.randint(1, 3, batch.classes.shape)  # half of the liver is tumour
    scores = 30 * torch.eye(3)[guess].movedim(-1, 1)
    assert dice_and_cross_entropy(scores, batch.classes, batch.counts_as) < 1e-4


@pytest.mark.parametrize("key", ["partial_label", "Partial_Labels", "renames"])
def test_a_misspelt_declaration_is_refused(dataset, key):
    declare(dataset, **{key: True})
    with pytest.raises(PHNetError, match=f"{key}.*misspelt"):
        open_dataset(dataset)


def test_the_check_finds_each_organs_side_whatever_its_name(tmp_path):
    write_case_folder(tmp_path / "set/a", SCAN, {"eins": LIVER, "zwei": KIDNEY})
    with working_in(tmp_path / "run") as cache:
        (facts,) = check(open_dataset(tmp_path / "set"), cache).values()
    offsets = [contour.to_the_right for contour in facts.contours]
    assert offsets == pytest.approx([24 / 36, -26 / 24], abs=0.1)
