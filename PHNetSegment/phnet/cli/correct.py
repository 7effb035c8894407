"""`phnet correct`. The engine is imported only once there is work for it."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from typer import Argument, Option

import phnet
from phnet.cli.places import millimetres_in
from phnet.cli.running import Overwrite, SeriesOption
from phnet.errors import PHNetError
from phnet.files import check_target, protect_inputs
from phnet.io import check_source_suits, format_of, write_export
from phnet.io.export import Export
from phnet.model.catalogue import DEFAULT_MODEL, find_model, read_description
from phnet.naming import find_organ
from phnet.organs import Organ, name_key, organ_named
from phnet.startup import importing
from phnet.volume import Segmentation

_NAMELESS = re.compile(r"label_([0-9]{1,3})")


def correct(
    image: Annotated[Path, Argument(help="The scan: NIfTI, NRRD, MetaImage or DICOM.")],
    mask: Annotated[Path, Argument(help="A label map or a .seg.nrrd of that scan.")],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help="A .nii.gz, .nii, .seg.nrrd, .seg.dcm or .rtstruct.dcm file.",
        ),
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
    """Correct one organ of a mask by clicks, and keep the others."""
    adding, removing = ([_place(text) for text in texts or ()] for texts in (add, remove))
    if not adding and not removing:
        raise PHNetError("Give at least one click, as --add=R,A,S or --remove=R,A,S.")
    ending = format_of(output)
    if ending is None:
        raise PHNetError(
            f"Cannot write {output}: a result's name must end in "
            ".nii.gz, .nii, .seg.nrrd, .seg.dcm or .rtstruct.dcm."
        )
    check_source_suits(image, output)
    model_file = find_model(model or DEFAULT_MODEL)
    protect_inputs([image, mask, model_file], [output])
    check_target(output, overwrite)
    description = read_description(model_file)
    if description.kind != "segmenter":
        raise PHNetError(f"{model} is a corrector. --model names the model that made the mask.")
    layers = _named(list(phnet.read_layers(mask)), description.organs, organ, bool(model), new)
    n, chosen = _chosen(layers, description.organs, organ, new)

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


def _named(
    layers: list[Segmentation], known: tuple[Organ, ...], wanted: str, told: bool, new: bool
) -> list[Segmentation]:
    """Give a plain label map the model's names, unless the user goes by its values."""
    organs = [organ for layer in layers for organ in layer.organs]
    if len(layers) > 1 or not all(_NAMELESS.fullmatch(organ.name) for organ in organs):
        return layers
    by_label = {organ.label: organ for organ in known}
    if not told:
        if _NAMELESS.fullmatch(wanted.strip().lower()) or new:
            return layers
        if [organ.label for organ in organs] in ([1], [255]):  # one organ's own mask
            by_label = {organs[0].label: _own_organ(wanted, organs[0].label)}
        elif strange := [organ.label for organ in organs if organ.label not in by_label]:
            raise PHNetError(
                f"The mask has no names, and values that {DEFAULT_MODEL} lacks: {strange}. Give "
                "its value as --organ label_N, or the model that made it as --model."
            )
        else:  # the others' names would be a guess
            by_label = {n: o for n, o in by_label.items() if name_key(o.name) == name_key(wanted)}
    return [replace(layers[0], organs=tuple(by_label.get(o.label, o) for o in organs))]


def _chosen(
    layers: list[Segmentation], known: tuple[Organ, ...], wanted: str, new: bool
) -> tuple[int, Organ]:
    """The organ and its layer. One that the mask lacks starts empty, in the first layer."""
    present = [organ for layer in layers for organ in layer.organs]
    names = {name_key(organ.name) for organ in present}
    choice = present + [organ for organ in known if name_key(organ.name) not in names]
    if name_key(wanted) not in {name_key(organ.name) for organ in choice}:
        if value := _NAMELESS.fullmatch(wanted.strip().lower()):
            for organ in layers[0].organs:
                if organ.label == int(value[1]):
                    return 0, organ
        if value or new:
            choice.append(_own_organ(wanted, int(value[1]) if value else 1))
    try:
        organ = find_organ(choice, wanted)
    except PHNetError as error:
        raise PHNetError(f"{error} To start one of that name, add --new.") from None
    for n, layer in enumerate(layers):
        if organ in layer.organs:
            return n, organ
    taken = {other.label for other in layers[0].organs}
    free = [label for label in (organ.label, *range(1, 256)) if label not in taken]
    if not free:
        raise PHNetError(f"The mask has no label left for {organ.name}.")
    return 0, replace(organ, label=free[0])


def _own_organ(name: str, label: int) -> Organ:
    try:
        return organ_named(name, label)
    except ValueError as error:
        raise PHNetError(f"Cannot start that organ: {error}.") from None


def _volume_ml(layer: Segmentation, organ: Organ) -> float:
    return int(np.count_nonzero(layer.voxels == organ.label)) * layer.grid.voxel_ml
