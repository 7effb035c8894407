"""`phnet-figure`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import phnet
from phnet.cli.running import Device, DeviceOption, Overwrite, new_app
from phnet_train.cli import options

app = new_app()

Scan = Annotated[Path, Argument(metavar="SCAN")]
Picture = Annotated[Path, Option("--output", "-o", metavar="PNG")]


@app.command()
def priority(
    scan: Scan,
    output: Picture,
    model: Annotated[str, Option(metavar="NAME|FILE", help="An EPT-Net.")],
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Draw the priority that EPT-Net's weighted attention gives each voxel."""
    from phnet.pictures.planes import check_picture_path
    from phnet_train.figures import write_priority

    check_picture_path(output, overwrite)
    write_priority(phnet.read_volume(scan), phnet.load_model(model), output, device)


@app.command()
def outlines(
    scan: Scan,
    reference: Annotated[
        Path, Argument(metavar="REFERENCE", help="A label map with the first model's labels.")
    ],
    output: Picture,
    model: Annotated[list[str], Option(metavar="NAME|FILE", help="Up to five.")],
    organs: Annotated[str | None, Option(metavar="A,B", help="Draw only these.")] = None,
    overwrite: Overwrite = False,
    device: DeviceOption = Device.auto,
) -> None:
    """Draw several models' outlines over those of a reference."""
    from phnet.pictures.planes import check_picture_path
    from phnet_train.data.declared import Declared
    from phnet_train.data.masks import read_label_map
    from phnet_train.figures import write_outlines

    check_picture_path(output, overwrite)
    models = {name: phnet.load_model(name) for name in model}
    volume = phnet.read_volume(scan).upright()
    mask = read_label_map(
        reference, volume, Declared(organs=models[model[0]].description.organs)
    ).mask
    if organs:
        mask = mask.only([name.strip() for name in organs.split(",")])
    write_outlines(volume, mask, models, output, device)


def main() -> None:
    options.run_with_log(app)
