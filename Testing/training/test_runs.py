"""Runs that are killed, queued again, short of disk, or shared among processes."""

import errno
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
import safetensors.torch
import torch

from phantoms import save_nifti, write_dataset
from phnet import PHNetError, Volume, load_model, read_volume
from phnet_train import loop, setting_up, validation
from phnet_train.checkpoint import Budget, load_checkpoint
from phnet_train.cli.train import main as train_main
from phnet_train.data.dataset import open_dataset
from phnet_train.run import train
from phnet_train.workplace import working_in

HERE = Path(__file__).parent
posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs fork or bash")


def same_weights(one, other):
    ours, theirs = (load_model(path).networks.state_dict() for path in (one, other))
    return all(torch.equal(ours[name], theirs[name]) for name in theirs)


def interrupt(batch):
    signal.raise_signal(signal.SIGTERM)


@pytest.mark.parametrize(
    ("when", "optimizer"), [(2, "muon"), (6, "muon"), (3, "adamw"), (3, "sgd")]
)
def test_a_resumed_run_ends_as_one_left_alone(asked, tmp_path, at_step, when, optimizer):
    asked.changes["optimizer"], asked.changes["network"]["dropout"] = optimizer, 0.2
    alone = replace(asked, folder=tmp_path / "alone", fold=None)
    assert train(alone)
    at_step(when, interrupt)
    assert not train(replace(asked, fold=None))
    assert not asked.model_file.exists()
    assert train(replace(asked, fold=None, resume=True, budget=None, changes=None))
    assert same_weights(asked.model_file, alone.model_file)


@posix_only
def test_a_run_killed_at_random_moments_ends_as_one_left_alone(
    python, dataset, plan_file, tmp_path
):
    runs = tmp_path / "runs"
    done = python(HERE / "kill_at_random.py", runs, dataset, "--steps", 30, "--plan", plan_file)
    assert done.returncode == 0, done.stderr
    assert len(set(json.loads(done.stdout))) >= 3  # the steps that kills left checkpoints at
    assert same_weights(runs / "killed/model.safetensors", runs / "alone/model.safetensors")
    assert not list(runs.rglob(".*"))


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


def test_a_checkpoint_of_format_1_opens_whole_and_goes_on(command, tmp_path):
    shutil.copytree(HERE / "format_1", tmp_path, dirs_exist_ok=True)
    state, tensors = load_checkpoint(tmp_path / "stopped/checkpoint")
    assert (state.format_version, state.step, state.budget) == (1, 100, Budget(101, "steps"))
    (tmp_path / "scans/groups.csv").write_text("case,group\ncase_0,a\ncase_1,a")  # it had none
    assert command(train_main, tmp_path / "scans", "-o", tmp_path / "stopped", "--resume")[0] == 0
    model = load_model(tmp_path / "stopped/model.safetensors")
    assert [organ.dice > 85 for organ in model.description.card.accuracy] == [True, True]
    for name, weight in model.network.named_parameters():
        assert torch.allclose(weight, tensors[f"network/{name}"], atol=0.01)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_two_processes_give_the_gradients_of_one_with_the_doubled_batch(python, tmp_path):
    team = "--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", free_port()
    done = python("-m", "torch.distributed.run", *team, HERE / "find_gradients.py", tmp_path)
    assert done.returncode == 0, done.stderr
    alone, first, second = (safetensors.torch.load_file(tmp_path / n) for n in ("alone", "0", "1"))
    for name, gradient in alone.items():
        assert torch.equal(first[name], second[name])
        assert 0 < gradient.norm() > 1e3 * (first[name] - gradient).norm()


@posix_only
def test_the_slurm_script_trains_on_two_nodes(root, dataset, plan_file, tmp_path):
    """Slurm's two commands are stand-ins, which start both nodes on the loopback."""
    for name, text in {
        "scontrol": "echo 127.0.0.1",
        "srun": 'SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!',
    }.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    job = {"JOB_ID": free_port() - 20000, "JOB_NODELIST": "n", "NNODES": 2, "GPUS_ON_NODE": 1}
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {f"SLURM_{k}": str(v) for k, v in job.items()} | {
        "PATH": path,
        "OMP_NUM_THREADS": "1",
    }
    arguments = (
        dataset,
        "-o",
        tmp_path / "run",
        "--steps",
        120,
        "--plan",
        plan_file,
        "--device",
        "cpu",
    )
    done = subprocess.run(
        ["bash", root / "training/slurm.sh", *map(str, arguments)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Wrote ") == 1
    card = load_model(tmp_path / "run/model.safetensors").description.card
    assert card.training.startswith("120 steps of 4 patches")
    assert [organ.dice > 80 for organ in card.accuracy] == [True, True]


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
        train(asked)


def test_cross_validation_goes_on_by_its_first_folds_plan(command, plan_file, tmp_path, at_step):
    dataset, run = write_dataset(tmp_path / "five", training=5), tmp_path / "cv"
    arguments = dataset, "-o", run, "--cross-validate", "--steps", 2, "--plan", plan_file
    at_step(0, interrupt)
    assert command(train_main, *arguments)[0] == 1
    plan = json.loads((run / "fold_0/plan.used.json").read_text())
    (run / "fold_0/plan.used.json").write_text(json.dumps(plan | {"cut_off": 0.5}))
    assert command(train_main, *arguments)[0] == 0
    assert json.loads((run / "fold_4/plan.used.json").read_text())["cut_off"] == 0.5
