"""Runs that are stopped, queued again, short of disk, or side by side."""

import errno
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from phantoms import save_nifti, write_dataset
from phnet import PHNetError, Volume, load_model, read_volume
from phnet_train import loop, setting_up, validation
from phnet_train.checkpoint import Budget, load_checkpoint
from phnet_train.cli.train import main as train_main
from phnet_train.data.dataset import open_dataset
from phnet_train.run import train
from phnet_train.workplace import working_in


def same_weights(one, other):
    ours, theirs = (load_model(path).networks.state_dict() for path in (one, other))
    return all(torch.equal(ours[name], theirs[name]) for name in theirs)


def interrupt(batch):
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(("optimizer", "stops"), [("muon", [2, 6]), ("adamw", [3]), ("sgd", [3])])
def test_a_resumed_run_ends_as_one_left_alone(asked, tmp_path, at_step, optimizer, stops):
    asked.changes["optimizer"], asked.changes["network"]["dropout"] = optimizer, 0.2
    alone = replace(asked, folder=tmp_path / "alone", fold=None)
    assert train(alone)
    for when in stops:
        stopped = replace(alone, folder=tmp_path / f"stopped at {when}")
        at_step(when, interrupt)
        assert not train(stopped)
        assert not stopped.model_file.exists()
        assert train(replace(stopped, resume=True, budget=None, changes=None))
        assert same_weights(stopped.model_file, alone.model_file)


def test_a_preempted_job_goes_on_with_the_same_command_and_logs_plainly(
    command, dataset, plan_file, tmp_path, at_step, caplog
):
    at_step(2, interrupt)
    arguments = dataset, "-o", tmp_path / "run", "--steps", 6, "--plan", plan_file
    assert command(train_main, *arguments)[0] == 1
    status, _, errors = command(train_main, *arguments)
    assert status == 0
    assert "from step 3" in caplog.text
    assert "0.0 min left" in caplog.text
    assert not {"\x1b", "\r"} & set(errors + caplog.text)


def test_another_command_does_not_go_on(asked, dataset, at_step, abdomen):
    at_step(1, interrupt)
    train(asked)
    for change, cause in (
        ({"fold": 1}, "--fold 0"),
        ({"changes": {"batch": 3}}, "another plan"),
        ({"preset": "paper"}, "another plan"),
        ({"start": abdomen}, "no --from"),
        ({"budget": Budget(9, "steps")}, "--steps 8.*--resume"),
    ):
        with pytest.raises(PHNetError, match=cause):
            train(replace(asked, **change))
    (dataset / "labelsTr/case_2.nii.gz").write_bytes(b"edited")
    with pytest.raises(PHNetError, match="have changed"):
        train(replace(asked, resume=True))
    assert load_checkpoint(asked.checkpoint)[0].step == 2


def test_a_finished_model_is_never_replaced(asked):
    train(asked)
    before = asked.model_file.read_bytes()
    with pytest.raises(PHNetError, match="holds a run"):
        train(asked)
    assert train(replace(asked, resume=True, budget=Budget(9, "steps")))
    assert asked.model_file.read_bytes() == before


def test_two_commands_cannot_work_in_one_folder(asked):
    with working_in(asked.folder), pytest.raises(PHNetError, match="Another run"):
        train(asked)


@pytest.mark.parametrize("mishap", ["disk", "nan"])
def test_a_full_disk_or_a_nan_leaves_the_checkpoint_and_the_best_model_whole(
    asked, tmp_path, monkeypatch, at_step, mishap
):
    train(alone := replace(asked, folder=tmp_path / "alone"))
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(validation, "_LEAST_SECONDS", 0)
    write = Path.write_bytes

    def half_written(path, data):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as later:
        if mishap == "disk":
            at_step(5, lambda batch: later.setattr(Path, "write_bytes", half_written))
        else:
            at_step(5, lambda batch: replace(batch, images=batch.images * torch.nan))
        with pytest.raises(
            PHNetError, match="No space" if mishap == "disk" else "diverged at step 5"
        ):
            train(asked)
    assert not asked.model_file.exists()
    state, _ = load_checkpoint(asked.checkpoint)
    best = max(state.validations, key=lambda one: one.dice)
    assert load_model(asked.best_file).description.card.accuracy == best.accuracy
    assert train(asked)
    assert same_weights(asked.model_file, alone.model_file)


def test_a_full_disk_is_said_once_and_is_no_cases_fault(asked, monkeypatch):
    def refused(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(setting_up, "write_prepared", refused)
    with pytest.raises(PHNetError, match=r"^Cannot write .*No space left on device.$"):
        train(asked)


def test_a_model_that_finds_nothing_says_so(asked, caplog):
    train(replace(asked, budget=Budget(1, "steps")))
    assert "finds nothing" in caplog.text


def test_five_folds_at_once_share_one_split_and_prepare_each_case_once(
    asked, tmp_path, monkeypatch
):
    dataset, written = open_dataset(write_dataset(tmp_path / "ten", training=10)), []
    write = setting_up.write_prepared
    monkeypatch.setattr(setting_up, "write_prepared", lambda *a: (written.append(a), write(*a)))
    runs = [replace(asked, dataset=dataset, folder=tmp_path / f"cv/{k}", fold=k) for k in range(5)]
    together = threading.Barrier(5)

    def begin(run):
        with working_in(run.folder) as cache:
            setup = setting_up.set_up(run, cache, torch.device("cpu"), None, None)
            together.wait(60)
            return [case.name for case in setup.validation]

    with ThreadPoolExecutor(5) as pool:
        validated = [name for names in pool.map(begin, runs) for name in names]
    assert sorted(validated) == [f"case_{n}" for n in range(10)]
    assert len(written) == 10
    assert not list((tmp_path / "cv").rglob(".*"))


def test_the_cache_is_private_keyed_by_content_and_gone_with_its_last_run(asked, dataset, at_step):
    def classes_of_first_scan():
        other = replace(asked, folder=asked.folder.with_name("other"))
        with working_in(other.folder) as cache:
            return setting_up.set_up(other, cache, torch.device("cpu"), None, None).scans[0].present

    at_step(1, interrupt)
    train(asked)
    assert classes_of_first_scan() == (1, 2)
    mask, cache = (
        read_volume(path := dataset / "labelsTr/case_1.nii.gz"),
        asked.folder.with_name(".phnet-cache"),
    )
    before, original = path.stat(), path.read_bytes()
    save_nifti(Volume(mask.voxels * (mask.voxels == 5), mask.ijk_to_ras), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert classes_of_first_scan() == (1,)
    assert os.name != "posix" or cache.stat().st_mode & 0o077 == 0
    path.write_bytes(original)
    train(asked)
    assert not cache.exists()


def test_a_finished_runs_scans_go_even_while_another_is_stopped(asked, tmp_path, at_step):
    at_step(1, interrupt)
    train(asked)
    kept = {path.name for path in (tmp_path / ".phnet-cache").glob("?" * 32)}
    other = open_dataset(write_dataset(tmp_path / "five", training=5))
    train(replace(asked, dataset=other, folder=tmp_path / "other", fold=None))
    assert {path.name for path in (tmp_path / ".phnet-cache").glob("?" * 32)} == kept != set()


def test_a_users_own_report_is_kept(asked):
    asked.folder.mkdir()
    asked.report_file.write_text("mine")
    with pytest.raises(PHNetError, match="exists already"):
        train(replace(asked, report=True))
