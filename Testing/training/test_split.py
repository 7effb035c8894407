import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from named_sets import write_case_folders
from phnet import PHNetError
from phnet_train.data import split as splitting
from phnet_train.data.case import Case, Listing
from phnet_train.data.dataset import open_dataset
from phnet_train.data.faults import refuse
from phnet_train.data.split import split
from phnet_train.run import train

NOWHERE = Path("no such folder")


def cases(*names):
    return [Case(name, (), ()) for name in names]


def grouped(training, folder, held_out=()):
    splitting.grouped(listing := Listing(training), Listing(list(held_out)), folder)
    refuse(listing.faults)
    return listing.cases


def names(sides):
    return [[case.name for case in side] for side in sides]


@given(st.lists(st.integers(0, 9), min_size=5).filter(lambda groups: len(set(groups)) >= 5))
def test_the_five_folds_validate_each_case_once_and_never_train_on_its_patient(groups):
    each = [Case(str(n), (), (), str(group)) for n, group in enumerate(groups)]
    folds = [split(each, fold, NOWHERE) for fold in range(5)]
    assert sorted(int(c.name) for _, own in folds for c in own) == list(range(len(groups)))
    for training, validation in folds:
        assert len(training) + len(validation) == len(each)
        assert not {case.group for case in training} & {case.group for case in validation}


@pytest.mark.parametrize(
    "text",
    [
        "case,group\na,1\nc,1\n",
        "sep=;\nMy patients\ncase;group\na;1\nb;2\nc;1\nd;3\ndeleted;4",
        "\ufeffCase;Group\r\na;P 1\r\nc; p 1 \r\n;\r\n",
        'note\tgroup\tcase\n"x, y"\t1\ta.nii.gz\n\n\t1\tC\n\t\tb',
    ],
)
def test_groups_as_people_save_them(tmp_path, text):
    (tmp_path / "groups.csv").write_text(text, "utf-8", newline="")
    assert names(split(grouped(cases(*"abcd"), tmp_path), 0, tmp_path)) == [["b", "d"], ["a", "c"]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "columns case and group"),
        (b"a,1\nc,1", "columns case and group"),
        (b"case,group\na,1\na,2", "a in two groups"),
        (b"case,group\n1,1", "no case as '1', and lacks a"),
        ("case,group\na,1".encode("utf-16"), "CSV UTF-8"),
    ],
)
def test_unusable_groups_are_refused(tmp_path, data, cause):
    (tmp_path / "groups.csv").write_bytes(data)
    with pytest.raises(PHNetError, match=cause):
        grouped(cases(*"abcd"), tmp_path)


def test_a_bids_subject_is_a_group():
    found = grouped(cases("a/sub-1_ses-1", "b/sub-1_ses-2", "sub-10_ses-1"), NOWHERE)
    assert names(split(found, 0, NOWHERE))[0] == ["sub-10_ses-1"]


def test_a_patients_folder_of_scans_is_a_group(tmp_path):
    for study in ("a/1", "b/1", "b/2"):
        write_case_folders(tmp_path / study, 2)
    assert names(open_dataset(tmp_path).split(1))[0] == ["a/1/s0", "a/1/s1"]


def test_groups_are_found_beside_the_cases_and_without_their_zeros(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train/Groups.csv").write_text("case,group\n7,1\n8,1")
    assert names(split(grouped(cases("007", "008", "010"), tmp_path), 0, tmp_path))[0] == ["010"]


def test_a_held_out_patient_is_not_trained_on():
    with pytest.raises(PHNetError, match="sub-1_a is of a patient that is held out"):
        grouped(cases("sub-1_a", "sub-2_a"), NOWHERE, cases("sub-1_b"))


def test_a_fine_tuning_validates_on_patients_that_its_first_model_has_not_seen():
    found = grouped(cases(*"abcdefg"), NOWHERE)
    assert names(split(found, 0, NOWHERE, learnt="bcd"))[1] == ["a", "f"]
    assert names(split(found, 0, NOWHERE, learnt="abf"))[1] == ["c"]


def test_the_users_own_split_is_followed_unless_it_leaks(tmp_path):
    folds = [
        {"train": ["a", "b"], "val": ["d"]},
        {"train": ["a"], "val": ["c"]},
        {"train": ["z"], "val": []},
    ]
    (tmp_path / "splits_final.json").write_text(json.dumps(folds), "utf-8-sig")
    (tmp_path / "groups.csv").write_text("case,group\na,1\nc,1")
    found = grouped(cases(*"abcd"), tmp_path)
    assert names(split(found, 0, tmp_path)) == [["a", "b"], ["d"]]
    for fold, cause in ((1, "patients of c"), (2, "there are not: z"), (3, "has 3 folds")):
        with pytest.raises(PHNetError, match=cause):
            split(found, fold, tmp_path)


def test_the_same_scan_twice_never_validates_nor_does_its_patient(asked, tmp_path):
    folder = write_case_folders(tmp_path / "twice")
    shutil.copytree(folder / "s2", folder / "again")
    (folder / "groups.csv").write_text("case,group\nagain,1\ns0,1")
    request = replace(asked, dataset=open_dataset(folder))
    assert names(request.dataset.split(0)) == [["s1", "s2"], ["again", "s0"]]
    assert train(request).cases == []


def test_two_cases_are_enough(asked, tmp_path):
    dataset = open_dataset(write_case_folders(tmp_path / "two", 2))
    assert {score.case for score in train(replace(asked, dataset=dataset)).scores} == {"s0"}
