"""What the worker does. Each task works on the scan that the last `hold` request brought.

Places and grids are in the scan's own coordinates. `to_shown` is the user's transform of them.
"""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from phnet.correction import Click
from phnet.errors import PHNetError
from phnet.inference.pipeline import segment_with_doubt
from phnet.io import write_export
from phnet.io.export import Export
from phnet.measurement import measure, write_measurements
from phnet.model.file import load_model
from phnet.organs import Organ
from phnet.schema import parse
from phnet.volume import Segmentation, Volume, box_around
from phnet.volume.grid import Matrix
from phnet.volume.labels import mask_of
from phnet.volume.lattices import moved_to, part_on
from phnet.worker.clicks import changes_for
from phnet.worker.held import HeldScan, evened
from phnet.worker.loop import Progress, Task, uninterrupted
from phnet.worker.messages import Message, Result
from phnet.worker.segments import Segment, index_in, on_grid

if TYPE_CHECKING:
    from phnet.io.dicom.series import Series


class Tasks:
    def __init__(self) -> None:
        self._held: HeldScan | None = None

    def by_kind(self) -> dict[str, Task]:
        tasks = self.hold, self.segment, self.correct, self.measure, self.export, self.save
        return {task.__name__: task for task in tasks}

    @property
    def scan(self) -> HeldScan:
        if self._held is None:
            raise PHNetError("The scan could not be taken in. Close other scans, and try again.")
        return self._held

    def hold(self, request: Message, progress: Progress) -> Result:
        """Keep the scan that comes, or without one forget the last."""
        self._held = None
        if request.volumes:
            self._held = HeldScan(request.volumes[0], request.fields["places"])
        return Result({})

    def segment(self, request: Message, progress: Progress) -> Result:
        """Answers with a box of labels on the scan's upright lattice, and with the doubt."""
        fields, scan = request.fields, self.scan.even
        to_shown = np.array(fields["to_shown"])
        result, doubt = segment_with_doubt(
            _under(to_shown, scan),
            load_model(fields["model"]),
            channels=_channels(request, 0),
            organs=fields["organs"],
            region=fields["region"],
            progress=progress,
        )
        box = box_around(result.voxels) or (slice(1),) * 3
        result = replace(result, ijk_to_ras=scan.ijk_to_ras).cropped(box)
        # Slicer takes a voxel's volume for the product of its sides, which a shear would falsify.
        labels = part_on(result, scan.grid.unsheared()) or result
        back, found = np.linalg.inv(to_shown), result.found()
        answer = {
            "organs": [asdict(organ) for organ in result.organs],
            "found": [organ.label for organ in found],
            "cut": sorted(result.cut),
            "summary": result.summary(),
            "places": [[p.organ, *(back @ (*p.ras, 1))[:3].round(2)] for p in doubt.places],
        }
        return Result(answer, (labels, _under(back, doubt.volume)))

    def correct(self, request: Message, progress: Progress) -> Result:
        """Answers with a change for each of the segments that it names."""
        fields, scan, segments = request.fields, self.scan.even, _segments(request)
        target = next(segment for segment in segments if segment.id == fields["id"])
        clicks = parse(tuple[Click, ...], fields["clicks"], "clicks")
        lattice = scan.grid.unsheared()
        if target.layer is not None:
            lattice = request.volumes[target.layer].grid
        moved = self.scan.on_lattice(lattice)
        inside = [c for c in clicks if index_in(scan.grid, c) and index_in(moved.grid, c)]
        if not inside:
            raise PHNetError("That place is outside the scan.")
        others = [segment for segment in segments if segment is not target]
        changes, held = changes_for(moved, target, others, request.volumes, inside)
        answer = {"ids": list(changes), "clicks": [asdict(click) for click in held]}
        return Result(answer, tuple(changes.values()))

    def measure(self, request: Message, progress: Progress) -> Result:
        """Answers with a row for each segment, by its ID."""
        scan, segments = self.scan.even, _segments(request)
        rows: dict[str, object] = {}
        for start in range(0, len(segments), 255):
            batch = enumerate(segments[start : start + 255], 1)
            organs = [(segment, Organ(n, str(start + n - 1), (0, 0, 0))) for n, segment in batch]
            for layer in on_grid(scan.grid, organs, request.volumes):
                rows |= {segments[int(row.organ)].id: asdict(row) for row in measure(scan, layer)}
        return Result({"rows": rows})

    def export(self, request: Message, progress: Progress) -> Result:
        """Writes the segments, and the table of their volumes."""
        fields, scan = request.fields, self.scan.even
        series = _series(fields["dicom_files"]) if fields["dicom_files"] else None
        if series and not series.stack.even_grid.matches(scan.grid):
            raise PHNetError(
                "The scan has been cropped, resampled or moved since it was loaded from DICOM, or "
                "was loaded without its acquisition transform. Load it again, or choose another "
                "format."
            )
        layers = tuple(on_grid(scan.grid, _organs(request), request.volumes))
        rows = [row for layer in layers for row in measure(scan, layer)]
        with uninterrupted:
            export = Export(layers, series, fields["methods"])
            write_export(export, Path(fields["path"]), fields["format"], True)
            write_measurements({fields["scan_name"]: rows}, Path(fields["table"]))
        return Result({})

    def save(self, request: Message, progress: Progress) -> Result:
        """Adds the scan and the segments to a folder of training cases, as the model sees them."""
        from phnet.cases import save_case

        fields, upright = request.fields, self.scan.even.grid.unsheared()
        to_shown = np.array(fields["to_shown"])
        scan = self.scan.on_lattice(upright)
        if not scan.grid.matches(upright):
            scan = moved_to(scan, upright, np.nanmin(scan.voxels))
        shown = _under(to_shown, scan)
        layers: list[Segmentation] = [
            replace(layer, ijk_to_ras=shown.ijk_to_ras)
            for layer in on_grid(upright, _organs(request), request.volumes)
        ]
        saved = {organ.name for layer in layers for organ in layer.found()}
        for segment, organ in _organs(request):
            layer = None if segment.layer is None else request.volumes[segment.layer]
            if organ.name not in saved and layer and mask_of(layer, [segment.value]):
                raise PHNetError(f"{organ.name} lies outside the scan, and would pass for absent.")
        channels = _channels(request, len(request.volumes) - len(fields["channel_places"]))
        with uninterrupted:
            case = save_case(
                Path(fields["folder"]),
                shown,
                layers,
                channels,
                fields["group"],
                fields["kinds"],
                fields["replaced"],
            )
        return Result({"name": case.name, "organs": case.organs, "updated": case.updated})


def _under(transform: Matrix, volume: Volume) -> Volume:
    return Volume(volume.voxels, transform @ volume.ijk_to_ras)


def _channels(request: Message, first: int) -> list[Volume]:
    pairs = zip(request.volumes[first:], request.fields["channel_places"], strict=True)
    return [evened(slices, places) for slices, places in pairs]


def _segments(request: Message) -> tuple[Segment, ...]:
    return parse(tuple[Segment, ...], request.fields["segments"], "segments")


def _organs(request: Message) -> list[tuple[Segment, Organ]]:
    organs = parse(tuple[Organ, ...], request.fields["organs"], "organs")
    return list(zip(_segments(request), organs, strict=True))


def _series(paths: list[str]) -> Series:
    from phnet.io.dicom.files import on_disk
    from phnet.io.dicom.series import choose_series

    try:
        return choose_series([on_disk(Path(p), Path(p).name) for p in paths], None, None)
    except (OSError, ValueError) as error:
        raise PHNetError(f"The scan's DICOM series cannot be used: {error}.") from error
