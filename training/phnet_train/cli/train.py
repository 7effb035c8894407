"""`phnet-train`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import phnet
from phnet.cli.running import Device, DeviceOption, new_app
from phnet.errors import PHNetError
from phnet.startup import importing
from phnet_train.cli import options

app = new_app()


@app.command()
def train(
    dataset: options.DatasetFolder,
    output: Annotated[Path, Option("--output", "-o", metavar="RUN", help="The run's folder.")],
    network: Annotated[options.Network | None, Option(help="[default: phnet]")] = None,
    preset: options.PresetOption = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    plan: options.PlanFile = None,
    fold: Annotated[
        str | None, Option(metavar="0..4|all", help="Which fifth validates.  [default: 0]")
    ] = None,
    cross_validate: Annotated[
        bool, Option("--cross-validate", help="Train all five folds, and score every case.")
    ] = False,
    start: Annotated[
        str | None, Option("--from", metavar="NAME|FILE", help="Fine-tune this model.")
    ] = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on, also without the first command's options.")
    ] = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Train a model, and leave it as RUN/model.safetensors."""
    if fold not in (None, "0", "1", "2", "3", "4", "all"):
        raise PHNetError(f"--fold is one of 0 to 4, or all; not {fold!r}.")
    if fold and cross_validate:
        raise PHNetError("Give --fold or --cross-validate, not both.")
    if start and (network or preset):
        raise PHNetError("--from keeps its model's network, so it takes no --network or --preset.")
    with importing():
        budget = options.budget_of(minutes, steps)
        from phnet.inference.device import choose_device
        from phnet_train import cross_validation, run, team
        from phnet_train.data.dataset import open_dataset
        from phnet_train.plan import read_changes
        from phnet_train.request import Request

    request = Request(
        open_dataset(dataset),
        output,
        fold=None if fold == "all" else int(fold or 0),
        budget=budget,
        changes=read_changes(plan),
        architecture=network and network.value,
        preset=preset and preset.value,
        resume=resume,
        start=phnet.load_model(start) if start else None,
        device=device,
    )
    with team.joined(choose_device(device)):
        outcome = cross_validation.cross_validate(request) if cross_validate else run.train(request)
    if outcome is None:
        raise typer.Exit(1)
    if outcome and cross_validate:
        typer.echo(outcome)


def main() -> None:
    options.run_with_log(app)
