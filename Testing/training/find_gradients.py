"""Under torchrun: save in FOLDER each process's gradients, and those of one on its own."""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from phantoms import ORGANS, TINY, ball, phantom
from phnet import Segmentation
from phnet.model.description import Description, Recipe
from phnet_train import team
from phnet_train.data.case import Labelled
from phnet_train.data.prepared import TrainingScan, write_prepared
from phnet_train.learner import Learner
from phnet_train.patches import Patches
from phnet_train.plan import Plan

CPU, folder, rank = torch.device("cpu"), Path(sys.argv[1]), os.environ["RANK"]
PLAN = Plan(
    Recipe((3, 2, 2), (-400, 400)), TINY, (16, 24, 24), frozen_norms=1, mixed_precision=False
)

scan, scans = phantom(), []
for n, organs in enumerate((ORGANS, ORGANS[:1], ORGANS[1:])):
    labels = sum(organ.label * ball(scan, organ.name) for organ in organs).astype(np.uint8)
    lacking = frozenset(organ.name for organ in ORGANS if organ not in organs)
    case = Labelled(scan, (), Segmentation(labels, scan.ijk_to_ras, ORGANS), lacking)
    write_prepared(case, PLAN.recipe, folder / f"scan {rank} {n}")
    scans.append(TrainingScan.at(folder / f"scan {rank} {n}"))


def save_gradients(plan, name):
    learner = Learner(Description(("CT",), (plan.stage,), ORGANS), plan, CPU)
    learner.find_gradients(Patches(scans, 3, plan, CPU).draw(5), 5, 0.5)
    gradients = {n: p.grad.contiguous() for n, p in learner.network.named_parameters()}
    safetensors.torch.save_file(gradients, folder / name)


if rank == "0":
    save_gradients(replace(PLAN, batch=2 * PLAN.batch), "alone")
with team.joined(CPU):
    save_gradients(PLAN, rank)
