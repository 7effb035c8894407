"""`phnet-ablate`."""

from typing import Annotated

import typer
from typer import Argument, Option

from phnet.cli.running import Device, DeviceOption, new_app
from phnet_train.cli import options

app = new_app()


@app.command()
def ablate(
    study: Annotated[
        str,
        Argument(
            metavar="STUDY",
            help="phnet-parts, phnet-blocks, phnet-mlp, phnet-length, phnet-levels, eptnet-parts, "
            "eptnet-xi, eptnet-grid, eptnet-layers, eptnet-vspe or networks.",
        ),
    ],
    dataset: options.DatasetFolder,
    output: options.ReportFolder,
    preset: options.PresetOption = None,
    minutes: options.Minutes = None,
    steps: options.Steps = None,
    plan: options.PlanFile = None,
    fold: Annotated[int, Option(min=0, max=4, help="Which fifth validates.")] = 0,
    seeds: Annotated[int, Option(min=1, help="How often each variant is trained.")] = 2,
    device: DeviceOption = Device.auto,
) -> None:
    """Train and score each variant of a study. The same command goes on after a stop."""
    budget = options.budget_of(minutes, steps)
    from phnet_train.ablation import run_study
    from phnet_train.data.dataset import open_dataset
    from phnet_train.plan import read_changes
    from phnet_train.request import Request
    from phnet_train.study_report import write_study

    request = Request(
        open_dataset(dataset),
        output,
        fold,
        budget,
        read_changes(plan),
        preset=preset and preset.value,
        device=device,
    )
    outcomes = run_study(study, request, seeds)
    if outcomes is None:
        raise typer.Exit(1)
    typer.echo(write_study(outcomes, study, output))


def main() -> None:
    options.run_with_log(app)
