"""`phnet segment`. The engine is imported only once there is work for it."""

import os
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import phnet
from phnet.cli.running import Device, DeviceOption, Overwrite
from phnet.errors import PHNetError
from phnet.files import check_target
from phnet.io import WRITERS, file_ending, format_of
from phnet.model.catalogue import DEFAULT_MODEL, find_model, read_description
from phnet.startup import importing

Format = StrEnum("Format", {name: name for name in WRITERS})  # type: ignore[misc]

# Whoever gives one of these means a file, and would be surprised by a folder.
_OTHER_ENDINGS = (".nrrd", ".nhdr", ".mha", ".mhd", ".dcm", ".gz", ".zip", ".stl", ".png", ".csv")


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
            help="A .nii.gz, .nii, .seg.nrrd, .seg.dcm or .rtstruct.dcm file; or a folder.",
        ),
    ],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME|FILE", help=f"Several make an ensemble.  [default: {DEFAULT_MODEL}]"),
    ] = None,
    device: DeviceOption = Device.auto,
    stats: Annotated[Path | None, Option(metavar="FILE", help="Volumes, as .csv or .json.")] = None,
    preview: Annotated[Path | None, Option(metavar="PNG", help="Also draw the result.")] = None,
    overwrite: Overwrite = False,
    format: Annotated[Format | None, Option(help="In a folder.  [default: nii.gz]")] = None,
    series: Annotated[
        str | None, Option(metavar="S", help="A DICOM series' number, description or UID.")
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="K/N", help="Do every Nth scan, from the Kth.")
    ] = None,
) -> None:
    """Find the organs in scans, and write them on each scan's own grid."""
    models = [find_model(name) for name in model or [DEFAULT_MODEL]]
    modality = read_description(models[0]).dicom_modality
    if stats and stats.suffix.lower() not in (".csv", ".json"):
        raise PHNetError(f"Cannot write {stats}: a table's name must end in .csv or .json.")
    ending = format_of(output)
    if ending is None:
        if output.suffix.lower() in _OTHER_ENDINGS and not os.path.isdir(output):
            endings = ", ".join(f".{name}" for name in WRITERS if format_of(Path(f"a.{name}")))
            raise PHNetError(
                f"Cannot write {output}: a result's name must end in one of {endings}."
            )
        if preview:
            raise PHNetError("--preview draws one scan, so OUT must be a file and not a folder.")
        from phnet.cli.cohort import segment_cohort

        chosen = format.value if format else "nii.gz"
        segment_cohort(
            inputs, output, models, modality, device, stats, overwrite, chosen, series, shard
        )
        return
    if len(inputs) > 1 or shard or format not in (None, ending):
        raise PHNetError(
            f"{output} is one file. Several inputs, --shard or another --format need a folder."
        )
    (source,) = inputs
    _check_targets(source, output, stats, preview, overwrite)

    with importing(), ThreadPoolExecutor(1) as background:  # unpack the file while torch loads
        reading = background.submit(phnet.read_volume, source, series=series, modality=modality)
        loaded, segment_scan = [phnet.load_model(file) for file in models], phnet.segment
        scan = reading.result()
    result = segment_scan(scan, loaded, device=device)
    phnet.write_segmentation(result, output, scan=scan, overwrite=overwrite)
    if stats:
        from phnet.measurement import write_measurements

        write_measurements({source.absolute().name: phnet.measure(scan, result)}, stats)
    if preview:
        phnet.write_preview(scan, result, preview, overwrite=overwrite)
    typer.echo(f"Wrote {output}. {result.summary()}")


def _check_targets(
    source: Path, output: Path, stats: Path | None, preview: Path | None, overwrite: bool
) -> None:
    if os.path.exists(output) and os.path.exists(source) and output.samefile(source):
        raise PHNetError(f"{output} is an input, and no input is ever written over.")
    if output.suffix.lower() == ".dcm" and file_ending(source):
        raise PHNetError("A DICOM result refers to its source slices, so the scan must be DICOM.")
    check_target(output, overwrite)
    if stats:
        check_target(stats, overwrite)
    if preview:
        from phnet.pictures.planes import check_picture_path

        check_picture_path(preview, overwrite)
