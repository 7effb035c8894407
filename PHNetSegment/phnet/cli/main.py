"""`phnet segment` and `phnet models`. The engine is imported only once there is work for it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import phnet
from phnet.cli.running import Device, DeviceOption, Overwrite, new_app, run
from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.io import output_format
from phnet.model.catalogue import DEFAULT_MODEL, bundled_models, find_model, read_description
from phnet.startup import importing

app = new_app()


@app.callback()
def about() -> None:
    """Named organs from a CT, in seconds. Research software; no medical device."""


@app.command()
def segment(
    source: Annotated[Path, Argument(metavar="INPUT", help="A .nii.gz, .nii or .nrrd scan.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help="A .nii.gz, .nii or .seg.nrrd file.")
    ],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help=f"Several make an ensemble.  [default: {DEFAULT_MODEL}]"),
    ] = None,
    device: DeviceOption = Device.auto,
    preview: Annotated[Path | None, Option(metavar="PNG", help="Also draw the result.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find the organs in a scan, and write them as labels on its own grid."""
    model_files = [find_model(name) for name in model or [DEFAULT_MODEL]]
    output_format(output)
    if os.path.exists(output) and os.path.exists(source) and output.samefile(source):
        raise PHNetError(f"{output} is an input, and no input is ever written over.")
    check_target(output, overwrite)
    if preview:
        from phnet.pictures.planes import check_picture_path

        check_picture_path(preview, overwrite)

    with importing(), ThreadPoolExecutor(1) as background:  # unpack the file while torch loads
        reading = background.submit(phnet.read_volume, source)
        loaded, segment_scan = [phnet.load_model(file) for file in model_files], phnet.segment
        scan = reading.result()
    result = segment_scan(scan, loaded, device=device)
    phnet.write_segmentation(result, output, overwrite=overwrite)
    if preview:
        phnet.write_preview(scan, result, preview, overwrite=overwrite)
    typer.echo(f"Wrote {output}. {result.summary()}")


@app.command()
def models(as_json: Annotated[bool, Option("--json", help="As a JSON list.")] = False) -> None:
    """List the bundled models and their organs."""
    descriptions = {name: read_description(path) for name, path in bundled_models().items()}
    if as_json:
        entries = [
            {"name": name, "labels": d.labels, "channels": d.channels, "card": asdict(d.card)}
            for name, d in descriptions.items()
        ]
        typer.echo(json.dumps(entries, indent=2))
        return
    for name, description in descriptions.items():
        typer.echo(f"{name}: {description.card.description} {description.card.terms}")
        for organ in description.organs:
            typer.echo(f"{organ.label:5}  {organ.name}")


def main() -> None:
    run(app)
