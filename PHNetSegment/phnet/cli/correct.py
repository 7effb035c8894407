"""`phnet correct`. The engine is imported only once there is work for it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Argument, Option

import phnet
from phnet.cli import mask_names
from phnet.cli.places import millimetres_in
from phnet.cli.running import Overwrite, SeriesOption
from phnet.errors import PHNetError
from phnet.files import check_target, protect_inputs
from phnet.io import check_source_suits, format_of, result_endings, write_export
from phnet.io.export import Export
from phnet.model.catalogue import DEFAULT_MODEL, find_model, read_description
from phnet.organs import Organ
from phnet.startup import importing
from phnet.volume import Segmentation
from phnet.volume.labels import mask_of


def correct(
    image: Annotated[Path, Argument(help="The scan: NIfTI, NRRD, MetaImage or DICOM.")],
    mask: Annotated[Path, Argument(help="A label map or a .seg.nrrd of that scan.")],
    output: Annotated[
        Path, Option("--output", "-o", metavar="OUT", help=f"A {result_endings()} file.")
    ],
    organ: Annotated[str, Option(metavar="NAME", help="Its name, or label_N for a value.")],
    add: Annotated[
        list[str] | None, Option(metavar="R,A,S", help="A place, in mm, that belongs to it.")
    ] = None,
    remove: Annotated[
        list[str] | None, Option(metavar="R,A,S", help="A place that does not.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="NAME|FILE",
            help=f"Whose label values a map without names has.  [default: {DEFAULT_MODEL}]",
        ),
    ] = None,
    new: Annotated[bool, Option("--new", help="Start an organ of a name of your own.")] = False,
    series: SeriesOption = None,
    overwrite: Overwrite = False,
) -> None:
    adding, removing = ([_place(text) for text in texts or ()] for texts in (add, remove))
    if not adding and not removing:
        raise PHNetError("Give at least one click, as --add=R,A,S or --remove=R,A,S.")
    ending = format_of(output)
    if ending is None:
        raise PHNetError(f"Cannot write {output}: a result's name must end in {result_endings()}.")
    check_source_suits(image, output)
    model_file = find_model(model or DEFAULT_MODEL)
    protect_inputs([image, mask, model_file], [output])
    check_target(output, overwrite)
    description = read_description(model_file)
    if description.kind != "segmenter":
        raise PHNetError(f"{model} is a corrector. --model names the model that made the mask.")
    layers = list(phnet.read_layers(mask))
    layers = mask_names.named(layers, description.organs, organ, bool(model), new)
    n, chosen = mask_names.chosen(layers, description.organs, organ, new)

    with importing(), ThreadPoolExecutor(1) as background:  # unpack the file while torch loads
        reading = background.submit(phnet.read_volume, image, series=series)
        correct_organ = phnet.correct
        scan = reading.result()
    layers = [layer.on(scan.grid) for layer in layers]
    before_ml = _volume_ml(layers[n], chosen)
    layers[n] = correct_organ(scan, layers[n], chosen, adding, removing)
    export = Export(tuple(layers), getattr(scan, "series", None), {chosen.name: "SEMIAUTOMATIC"})
    write_export(export, output, ending, overwrite)
    typer.echo(
        f"Wrote {output}. {chosen.name}, label {chosen.label}, "
        f"went from {before_ml:.1f} to {_volume_ml(layers[n], chosen):.1f} mL."
    )


def _place(text: str) -> list[float]:
    if len(place := millimetres_in(text)) != 3:
        raise PHNetError(f"A click is three numbers in mm, such as 12.5,-40,8, and not {text!r}.")
    return place


def _volume_ml(layer: Segmentation, organ: Organ) -> float:
    mask = mask_of(layer, [organ.label])
    return int(np.count_nonzero(mask.voxels)) * layer.grid.voxel_ml if mask else 0
