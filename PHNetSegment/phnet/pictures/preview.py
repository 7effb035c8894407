"""A picture of a result."""

from __future__ import annotations

import os
from pathlib import Path

from phnet.pictures.planes import LegendEntry, Panel, check_picture_path, write_planes
from phnet.volume import Segmentation, Volume


def write_preview(
    scan: Volume, result: Segmentation, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a PNG of three planes, with each organ's outline and a legend."""
    check_picture_path(Path(path), overwrite)
    result.grid.check_matches(scan.grid)
    found, upright = result.found(), result.upright()

    def paint(panel: Panel) -> None:
        for organ in found:
            panel.outline(panel.cut(upright) == organ.label, organ.colour)

    legend = [
        LegendEntry(
            organ.name + ("" if organ in found else ": not found"), organ.colour, organ in found
        )
        for organ in result.organs
    ]
    write_planes(scan.upright(), upright, paint, legend, Path(path))
