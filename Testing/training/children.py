"""What `test_processes.py` runs in processes of their own."""

import os
import sys
from dataclasses import replace

import numpy as np
import safetensors.torch
import torch

from phantoms import ORGANS, TINY, ball, phantom
from phnet import Segmentation
from phnet.model.description import Description, Recipe
from phnet_train import loop, team, validation
from phnet_train.cli.train import main
from phnet_train.data.case import Labelled
from phnet_train.data.prepared import TrainingScan, write_prepared
from phnet_train.learner import Learner
from phnet_train.patches import Patches
from phnet_train.plan import Plan

CPU = torch.device("cpu")
PLAN = Plan(
    Recipe((3, 2, 2), (-400, 400)), TINY, (16, 24, 24), frozen_norms=1, mixed_precision=False
)


def train_and_save_each_step(*arguments):
    torch.set_num_threads(1)
    loop._CHECKPOINT_SECONDS = validation._LEAST_SECONDS = 0
    sys.argv[1:] = [*map(str, arguments), "--device", "cpu"]
    main()


def as_one_of_two(rank, port, work, *arguments):
    """With what torchrun tells each process."""
    told = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2, "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in told.items()}, MASTER_ADDR="127.0.0.1")
    torch.set_num_threads(1)
    work(*arguments)


def find_gradients(folder):
    """Save each process's gradients, and those of one on its own."""
    scan, scans, rank = phantom(), [], os.environ["RANK"]
    for n, organs in enumerate((ORGANS, ORGANS[:1], ORGANS[1:])):
        labels = sum(organ.label * ball(scan, organ.name) for organ in organs).astype(np.uint8)
        lacking = frozenset(organ.name for organ in ORGANS if organ not in organs)
        case = Labelled(scan, (), Segmentation(labels, scan.ijk_to_ras, ORGANS), lacking)
        write_prepared(case, PLAN.recipe, folder / f"scan {rank} {n}")
        scans.append(TrainingScan.at(folder / f"scan {rank} {n}"))

    def save(plan, name):
        learner = Learner(Description(("CT",), (plan.stage,), ORGANS), plan, CPU)
        learner.find_gradients(Patches(scans, 3, plan, CPU).draw(5), 5, 0.5)
        gradients = {n: p.grad.contiguous() for n, p in learner.network.named_parameters()}
        safetensors.torch.save_file(gradients, folder / name)

    if rank == "0":
        save(replace(PLAN, batch=2 * PLAN.batch), "alone")
    with team.joined(CPU):
        save(PLAN, rank)
