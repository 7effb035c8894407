"""What every command of ours shares: plain logs, and one message for a user's mistake."""

from __future__ import annotations

import logging
import signal
import sys
from enum import StrEnum
from typing import Annotated

import typer

from phnet.errors import PHNetError
from phnet.startup import tune_process


class Device(StrEnum):
    auto = "auto"
    cpu = "cpu"
    cuda = "cuda"
    mps = "mps"


DeviceOption = Annotated[Device, typer.Option(help="auto is CUDA if it works, else the CPU.")]
SeriesOption = Annotated[
    str | None, typer.Option(metavar="S", help="A DICOM series' number, description or UID.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace older outputs.")]


def new_app() -> typer.Typer:
    return typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def run(app: typer.Typer) -> None:
    """Run a command line. A `PHNetError` is shown without a traceback, and exits with 2."""
    tune_process()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # so that drafts are removed
    logging.basicConfig(format="%(message)s")
    try:
        app()
    except PHNetError as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
