"""`phnet segment`. The engine is imported only once there is work for it."""

import os
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import phnet
from phnet.cli.places import millimetres_in
from phnet.cli.running import Device, DeviceOption, Overwrite, SeriesOption
from phnet.errors import PHNetError
from phnet.files import check_target, protect_inputs
from phnet.io import (
    WRITERS,
    check_source_suits,
    check_volume_path,
    files_of,
    format_of,
    result_endings,
    write_volume,
)
from phnet.model.catalogue import DEFAULT_MODEL, find_model, read_description
from phnet.naming import choose_organs
from phnet.request import Request
from phnet.startup import importing
from phnet.volume import Region

Format = StrEnum("Format", {name: name for name in WRITERS})  # type: ignore[misc]

# Whoever gives one of these means a file, and would be surprised by a folder.
_FILE_ENDINGS = (
    ".nii",
    ".nrrd",
    ".nhdr",
    ".mha",
    ".mhd",
    ".dcm",
    ".gz",
    ".zip",
    ".stl",
    ".png",
    ".csv",
)


def segment(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="NIfTI, NRRD, MetaImage, DICOM, or folders of them."),
    ],
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="OUT",
            help=f"A {result_endings()} file; or a folder.",
        ),
    ],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help=f"Several make an ensemble.  [default: {DEFAULT_MODEL}]"),
    ] = None,
    channel: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A model's further channels, in order. In a batch: CASE_0001."),
    ] = None,
    organs: Annotated[list[str] | None, Option(metavar="A,B", help="Only these organs.")] = None,
    region: Annotated[
        str | None,
        Option(metavar="BOX", help="Only between two corners, in RAS mm: R0,A0,S0,R1,A1,S1."),
    ] = None,
    device: DeviceOption = Device.auto,
    stats: Annotated[Path | None, Option(metavar="FILE", help="Volumes, as .csv or .json.")] = None,
    uncertainty: Annotated[
        Path | None,
        Option(metavar="FILE", help="The model's doubt, as NIfTI. In a batch: a folder."),
    ] = None,
    preview: Annotated[Path | None, Option(metavar="PNG", help="Also draw the result.")] = None,
    overwrite: Overwrite = False,
    format: Annotated[Format | None, Option(help="In a folder.  [default: nii.gz]")] = None,
    series: SeriesOption = None,
    shard: Annotated[
        str | None, Option(metavar="K/N", help="Do every Nth scan, from the Kth.")
    ] = None,
) -> None:
    models = tuple(find_model(name) for name in model or [DEFAULT_MODEL])
    description, channels = read_description(models[0]), channel or []
    names = organs and [name for text in organs for name in text.split(",") if name.strip()]
    wanted = tuple(organ.name for organ in choose_organs(description.organs, names))
    box = None if region is None else Region.between(millimetres_in(region))
    request = Request(models, description, wanted, box, series, device, bool(uncertainty))
    if stats and stats.suffix.lower() not in (".csv", ".json"):
        raise PHNetError(f"Cannot write {stats}: a table's name must end in .csv or .json.")
    ending = format_of(output)
    if channels:
        description.check_segments(len(channels))
    if ending is None:
        _check_folders(output, uncertainty, preview)
        from phnet.cli.cohort import segment_cohort

        segment_cohort(
            inputs,
            output,
            request,
            channels=channels,
            stats=stats,
            uncertainty=uncertainty,
            overwrite=overwrite,
            format=format.value if format else "nii.gz",
            shard=shard,
        )
        return
    if strays := [path for path in inputs[1:] if not os.path.exists(path)]:
        raise PHNetError(f"There is no file {strays[0]}. An option takes one value, such as A,B.")
    if len(inputs) > 1 or shard or format not in (None, ending):
        raise PHNetError(
            f"{output} is one file. Several inputs, --shard or another --format need a folder."
        )
    (source,) = inputs
    read = [path for file in (source, *channels) for path in files_of(file)]
    protect_inputs([*read, *models], filter(None, (output, stats, uncertainty, preview)))
    _check_files(source, output, stats, uncertainty, preview, overwrite)

    with importing(), ThreadPoolExecutor(1) as background:  # unpack the file while torch loads
        reading = background.submit(request.read, source, channels)
        segment_scan, volumes = request.load(), reading.result()
    scan, (result, doubt) = volumes[0], segment_scan(volumes)
    phnet.write_segmentation(result, output, scan=scan, overwrite=overwrite)
    if stats:
        from phnet.measurement import write_measurements

        write_measurements({source.absolute().name: phnet.measure(scan, result)}, stats)
    if uncertainty and doubt:
        write_volume(doubt.on(scan.grid), uncertainty, overwrite=overwrite)
    if preview:
        phnet.write_preview(scan, result, preview, overwrite=overwrite)
    typer.echo(f"Wrote {output}. {result.summary()}")


def _check_folders(output: Path, uncertainty: Path | None, preview: Path | None) -> None:
    if _means_a_file(output):
        raise PHNetError(f"Cannot write {output}: a result's name must end in {result_endings()}.")
    if uncertainty and _means_a_file(uncertainty):
        raise PHNetError("OUT is a folder, so --uncertainty must be a folder too.")
    if preview:
        raise PHNetError("--preview draws one scan, so OUT must be a file and not a folder.")


def _means_a_file(path: Path) -> bool:
    return path.suffix.lower() in _FILE_ENDINGS and not os.path.isdir(path)


def _check_files(
    source: Path,
    output: Path,
    stats: Path | None,
    uncertainty: Path | None,
    preview: Path | None,
    overwrite: bool,
) -> None:
    check_source_suits(source, output)
    check_target(output, overwrite)
    if stats:
        check_target(stats, overwrite)
    if uncertainty:
        check_volume_path(uncertainty, overwrite)
    if preview:
        from phnet.pictures.planes import check_picture_path

        check_picture_path(preview, overwrite)
