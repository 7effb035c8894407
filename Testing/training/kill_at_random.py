"""RUNS DATASET OPTIONS...: train once alone, and once killed again and again until it is done.

Each attempt is a fork, so torch is imported only once.
"""

import json
import os
import random
import signal
import sys
import time
from pathlib import Path

import matplotlib.backends.backend_agg  # noqa: F401
import torch
import torch._dynamo  # optimisers import it

from phnet.model.file import load_model
from phnet_train import cross_validation, loop, validation  # noqa: F401
from phnet_train.checkpoint import load_checkpoint
from phnet_train.cli.train import main


def attempt(folder, seconds=None):
    if not (child := os.fork()):
        sys.argv[1:] = [*sys.argv[2:], "-o", str(folder), "--device", "cpu"]
        main()
    if seconds:
        time.sleep(seconds)
        os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)


torch.set_num_threads(1)
loop._CHECKPOINT_SECONDS = validation._LEAST_SECONDS = 0
runs, steps, started = Path(sys.argv[1]), [], time.monotonic()
attempt(runs / "alone")
rng, span, killed = random.Random(0), (time.monotonic() - started) / 8, runs / "killed"
while not (killed / "model.safetensors").exists():
    attempt(killed, rng.uniform(0.2, 1) * span)
    span *= 1.15
    if (killed / "checkpoint").exists():
        steps.append(load_checkpoint(killed / "checkpoint")[0].step)
    if (killed / "best.safetensors").exists():
        load_model(killed / "best.safetensors")
sys.argv.append("--resume")  # which also takes a run that has just finished
attempt(killed)
print(json.dumps(steps))
