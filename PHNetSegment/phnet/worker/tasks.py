"""What the worker does. A request brings a node's voxels, and `places` for its slices."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import phnet
from phnet.errors import PHNetError
from phnet.io import write_export
from phnet.io.export import Export
from phnet.organs import Organ
from phnet.schema import parse
from phnet.volume import Segmentation, Volume, box_around
from phnet.volume.stack import Evened, Stack
from phnet.worker.messages import Message

if TYPE_CHECKING:
    from phnet.io.dicom.series import Series


def segment(request: Message, progress: Callable[[float], None]) -> Message:
    """Answers with the labels in the box of the evened slices that holds them."""
    stack = _stack(request)
    scan = Volume(stack.evened(request.volumes[0].voxels), stack.even_grid.ijk_to_ras)
    result = phnet.segment(scan, phnet.load_model(request.fields["model"]), progress=progress)
    labels = result.cropped(box_around(result.voxels) or (slice(1),) * 3)
    return Message(
        "result", request.number, {"organs": list(map(asdict, result.organs))}, (labels,)
    )


def export(request: Message) -> Message:
    """Writes the layers that follow the scan, and the table of their volumes."""
    importlib.invalidate_caches()  # the writers' packages may just have been installed
    from phnet.measurement import measure, write_measurements

    fields, stack = request.fields, _stack(request)
    series = _series(fields["dicom_files"]) if fields["dicom_files"] else None
    if series and not series.stack.even_grid.matches(stack.even_grid):
        raise PHNetError(
            "The scan has been cropped, resampled or moved since it was loaded from DICOM, or was "
            "loaded without its acquisition transform. Load it again, or choose another format."
        )
    scan, *layers = (volume.voxels for volume in request.volumes)
    matrix = stack.even_grid.ijk_to_ras
    organs = parse(tuple[tuple[Organ, ...], ...], fields["organs"], "segments")
    results = tuple(
        Segmentation(voxels, matrix, o) for voxels, o in zip(layers, organs, strict=True)
    )
    evened = Evened(stack.evened(scan), matrix, stack)
    rows = [row for result in results for row in measure(evened, result)]
    write_export(
        Export(results, series, fields["methods"]), Path(fields["path"]), fields["format"], True
    )
    write_measurements({fields["scan_name"]: rows}, Path(fields["table"]))
    return Message("result", request.number, {})


def _stack(request: Message) -> Stack:
    return Stack(request.volumes[0].grid, np.array(request.fields["places"]))


def _series(paths: list[str]) -> Series:
    from phnet.io.dicom.files import on_disk
    from phnet.io.dicom.series import choose_series

    try:
        return choose_series([on_disk(Path(p), Path(p).name) for p in paths], None, None)
    except (OSError, ValueError) as error:
        raise PHNetError(f"The scan's DICOM series cannot be used: {error}.") from error
