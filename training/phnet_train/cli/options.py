"""The options that several commands share."""

import logging
import math
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from phnet.cli.running import run
from phnet.errors import PHNetError

if TYPE_CHECKING:
    from phnet_train.checkpoint import Budget


class Network(StrEnum):
    phnet = "phnet"
    eptnet = "eptnet"


class Preset(StrEnum):
    fast = "fast"
    paper = "paper"


DatasetFolder = Annotated[Path, Argument(metavar="DATASET", help="A folder of labelled scans.")]
ReportFolder = Annotated[Path, Option("--output", "-o", metavar="REPORT", help="A folder.")]
PresetOption = Annotated[Preset | None, Option(help="[default: fast]")]
Minutes = Annotated[float | None, Option(help="How long a run takes.  [default: 60]")]
Steps = Annotated[int | None, Option(min=1, help="In place of --minutes.")]
PlanFile = Annotated[Path | None, Option(metavar="FILE", help="Settings, as TOML or JSON.")]


def budget_of(minutes: float | None, steps: int | None) -> "Budget | None":
    if minutes is not None and steps is not None:
        raise PHNetError("Give --minutes or --steps, not both.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise PHNetError(f"--minutes must be above 0, not {minutes}.")
    from phnet_train.checkpoint import Budget

    return Budget(steps, "steps") if steps else Budget(minutes, "minutes") if minutes else None


def run_with_log(app: typer.Typer) -> None:
    logging.getLogger("phnet_train").setLevel(logging.INFO)
    run(app)
