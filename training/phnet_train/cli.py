"""The `phnet-train` and `phnet-evaluate` commands. They load torch only once they have work."""

import logging
import math
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from phnet.cli.running import Device, new_app, run
from phnet.errors import PHNetError
from phnet.files import check_target

train_app, evaluate_app = new_app(), new_app()

DatasetFolder = Annotated[Path, Argument(metavar="DATASET", help="In nnU-Net's raw layout.")]
DeviceOption = Annotated[Device, Option(help="auto is CUDA if it works, else the CPU.")]


class Network(StrEnum):
    phnet = "phnet"


class Preset(StrEnum):
    fast = "fast"


@train_app.command()
def train(
    dataset: DatasetFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    network: Network = Network.phnet,
    preset: Preset = Preset.fast,
    minutes: Annotated[float | None, Option(help="How long to train.  [default: 60]")] = None,
    steps: Annotated[int | None, Option(min=1, help="In place of --minutes.")] = None,
    plan: Annotated[Path | None, Option(metavar="FILE", help="Settings, as JSON.")] = None,
    fold: Annotated[str, Option(metavar="0..4|all", help="Which fifth validates.")] = "0",
    resume: Annotated[bool, Option("--resume", help="Go on from RUN's checkpoint.")] = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Train a model, and leave it as RUN/model.safetensors."""
    if minutes is not None and steps is not None:
        raise PHNetError("Give --minutes or --steps, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise PHNetError(f"--minutes must be above 0, not {minutes}.")
    if fold not in ("0", "1", "2", "3", "4", "all"):
        raise PHNetError(f"--fold is one of 0 to 4, or all; not {fold!r}.")
    from phnet_train import run as runs
    from phnet_train.checkpoint import Budget

    budget = Budget(steps, "steps") if steps else Budget(minutes, "minutes") if minutes else None
    chosen = None if fold == "all" else int(fold)
    if not runs.train(runs.Request(dataset, output, chosen, budget, plan, resume, device)):
        raise typer.Exit(1)


@evaluate_app.command()
def evaluate(
    dataset: DatasetFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="REPORT", help="A folder.")],
    model: Annotated[str | None, Option(metavar="NAME|FILE", help="The model to score.")] = None,
    masks: Annotated[Path | None, Option(metavar="FOLDER", help="Or label maps to score.")] = None,
    fold: Annotated[int | None, Option(min=0, max=4, help="Score a validation fold.")] = None,
    record: Annotated[bool, Option("--record", help="Put the figures on the card.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an older report.")] = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Give each organ's Dice and HD95 on the cases of imagesTs and labelsTs."""
    if (model is None) == (masks is None) or (record and model is None):
        raise PHNetError("Give either --model or --masks. --record goes with --model.")
    from phnet.model.catalogue import find_model
    from phnet.model.file import load_model, save_model
    from phnet_train import evaluation, report
    from phnet_train.dataset import open_dataset, split

    check_target(output / report.CASES_FILE, overwrite)
    check_target(output / report.SUMMARY_FILE, overwrite)
    data = open_dataset(dataset)
    cases = data.cases("Ts") if fold is None else split(data.cases("Tr"), fold)[1]
    if model is not None:
        loaded = load_model(model)
        scores = evaluation.score_model(loaded, data, cases, device)
    elif masks is not None:
        scores = evaluation.score_masks(masks, data, cases)
    if not scores:
        raise PHNetError("No case holds any organ, so there is nothing to score.")
    report.write_report(scores, output)
    typer.echo(report.summary(scores))
    if record and model is not None:
        measured_on = f"{len(cases)} {'held-out' if fold is None else 'validation'} scans"
        accuracy = evaluation.mean_by_organ(scores)
        save_model(evaluation.with_accuracy(loaded, accuracy, measured_on), find_model(model))


def train_main() -> None:
    logging.getLogger("phnet_train").setLevel(logging.INFO)
    run(train_app)


def evaluate_main() -> None:
    run(evaluate_app)
