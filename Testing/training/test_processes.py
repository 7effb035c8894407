"""Runs that are killed, or shared among processes."""

import importlib
import multiprocessing
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch

from phantoms import write_dataset
from phnet import load_model
from phnet_train.checkpoint import load_checkpoint

posix_only = pytest.mark.skipif(os.name != "posix", reason="it needs fork or bash")

# Children are forks of one process that has imported what they need, which saves each some seconds.
CONTEXT = multiprocessing.get_context("forkserver" if os.name == "posix" else "spawn")
IMPORTED = ["phnet_train.cli.train", "phnet_train.cross_validation", "nibabel", "pytest"]
IMPORTED += ["torch._dynamo", "matplotlib.backends.backend_agg"]  # which load on first use


@pytest.fixture
def children(monkeypatch):
    CONTEXT.set_forkserver_preload(IMPORTED)
    monkeypatch.syspath_prepend(Path(__file__).parent)
    assert status_of(started(int)) == 0  # so the imports are done before anything is timed
    return importlib.import_module("children")


def started(work, *arguments):
    process = CONTEXT.Process(target=work, args=arguments, daemon=True)
    process.start()
    return process


def status_of(process, within=300):
    """It is killed if it takes more seconds than that."""
    process.join(within)
    process.kill()
    process.join()
    return process.exitcode


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@posix_only
def test_a_run_killed_at_random_moments_ends_as_one_left_alone(
    children, dataset, plan_file, tmp_path
):
    def attempt(folder, *more):
        options = "-o", folder, "--steps", 30, "--plan", plan_file, *more
        return started(children.train_and_save_each_step, dataset, *options)

    alone, killed, began = tmp_path / "runs/alone", tmp_path / "runs/killed", time.monotonic()
    assert status_of(attempt(alone)) == 0
    rng, span, steps = random.Random(0), (time.monotonic() - began) / 8, set()
    while not (killed / "model.safetensors").exists():
        assert status_of(attempt(killed), rng.uniform(0.2, 1) * span) in (0, -signal.SIGKILL)
        span *= 1.15
        if (killed / "checkpoint").exists():
            steps.add(load_checkpoint(killed / "checkpoint")[0].step)
        if (killed / "best.safetensors").exists():
            load_model(killed / "best.safetensors")
    assert status_of(attempt(killed, "--resume")) == 0  # which also takes a finished run
    assert len(steps) >= 3
    weights = (load_model(r / "model.safetensors").networks.state_dict() for r in (killed, alone))
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert not list((tmp_path / "runs").rglob(".*"))


def test_two_processes_give_the_gradients_of_one_with_the_doubled_batch(children, tmp_path):
    job = free_port(), children.find_gradients, tmp_path
    team = [started(children.as_one_of_two, rank, *job) for rank in (0, 1)]
    assert [status_of(process) for process in team] == [0, 0]
    alone, first, second = (safetensors.torch.load_file(tmp_path / n) for n in ("alone", "0", "1"))
    for name, gradient in alone.items():
        assert torch.equal(first[name], second[name])
        assert 0 < gradient.norm() > 1e3 * (first[name] - gradient).norm()


def test_two_processes_share_a_cross_validation(children, plan_file, tmp_path):
    dataset, run = write_dataset(tmp_path / "five", training=5), tmp_path / "run"
    options = "-o", run, "--cross-validate", "--steps", 1, "--plan", plan_file
    job = free_port(), children.train_and_save_each_step, dataset, *options
    team = [started(children.as_one_of_two, rank, *job) for rank in (0, 1)]
    assert [status_of(process) for process in team] == [0, 0]
    assert (run / "cases.csv").read_text("utf-8-sig").count(",liver,") == 5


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
    options = "--steps", 120, "--plan", plan_file, "--device", "cpu"
    arguments = dataset, "-o", tmp_path / "run", *options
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
