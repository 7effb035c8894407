"""`phnet-evaluate`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import phnet
from phnet.cli.running import Device, DeviceOption, Overwrite, new_app
from phnet.errors import PHNetError
from phnet.files import check_target
from phnet_train.cli import options

app = new_app()


@app.command()
def evaluate(
    dataset: options.DatasetFolder,
    output: options.ReportFolder,
    model: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="Several make an ensemble.")
    ] = None,
    masks: Annotated[Path | None, Option(metavar="FOLDER", help="Or label maps to score.")] = None,
    fold: Annotated[int | None, Option(min=0, max=4, help="Score a validation fold.")] = None,
    tolerance: Annotated[float, Option(min=0, metavar="MM", help="Of surface Dice.")] = 1.0,
    record: Annotated[
        bool, Option("--record", help="Write the figures onto the model file's card.")
    ] = False,
    card: Annotated[
        Path | None, Option(metavar="FILE", help="With --record: the card's texts, as TOML.")
    ] = None,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Score each organ on the held-out cases."""
    if bool(model) == bool(masks):
        raise PHNetError("Give either --model or --masks.")
    if record and len(model or []) != 1:
        raise PHNetError("--record goes with one --model.")
    if card and not record:
        raise PHNetError("--card goes with --record.")
    from phnet.model.catalogue import find_model
    from phnet_train import cards, evaluation, report
    from phnet_train.data.dataset import open_dataset

    for name in report.FILES:
        check_target(output / name, overwrite)
    texts, data = cards.read_texts(card) if card else {}, open_dataset(dataset)
    if fold is not None:
        cases = data.split(fold)[1]
    elif data.label_maps and not data.held_out.cases:
        raise PHNetError(
            f"{dataset} has no case in labelsTs. --fold scores a validation fold instead."
        )
    else:
        cases = data.cases("Ts") or data.cases("Tr")
    models = [phnet.load_model(name) for name in model or []]
    if masks:
        result_for = evaluation.from_folder(masks, data, cases)
    else:
        result_for = evaluation.by_model(models, data, device)
    scores = evaluation.score(result_for, data, cases, tolerance)
    typer.echo(report.write_report(scores, output, tolerance))
    if record and model:
        from phnet.model.file import save_model

        measured_on = f"{len(cases)} {'held-out' if fold is None else 'validation'} scans"
        measured = evaluation.with_accuracy(models[0], scores, measured_on)
        save_model(cards.with_texts(measured, texts), find_model(model[0]))


def main() -> None:
    options.run_with_log(app)
