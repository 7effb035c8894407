"""Three planes of a scan side by side, as radiologists see them, with a legend below."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.organs import Colour
from phnet.volume import Segmentation, Volume

_PANEL_PIXELS, _GAP, _LEGEND_ROW = 440, 8, 26
_SOFT_TISSUE_HU = (-160, 240)
_BACKGROUND, _TEXT, _FAINT = (16, 18, 22), (235, 235, 235), (140, 144, 152)
_TITLES = ("axial", "R", "L"), ("coronal", "R", "L"), ("sagittal", "A", "P")


@dataclass(frozen=True)
class LegendEntry:
    text: str
    colour: Colour
    present: bool = True


class Panel:
    """One slice of an upright scan, at its true proportions, to draw on."""

    def __init__(self, scan: Volume, axis: int, index: int, window: tuple[float, float]) -> None:
        self.axis, self.index = axis, index
        extent = scan.grid.extent_mm
        height, width = np.maximum(np.delete(extent, axis) * _PANEL_PIXELS / extent.max(), 1)
        self.size = int(width), int(height)
        grey = np.interp(np.nan_to_num(self.cut(scan), nan=window[0]), window, (0, 255))
        self.pixels = np.stack([self.enlarged(grey).clip(0, 255).astype(np.uint8)] * 3, axis=-1)

    def cut(self, volume: Volume) -> NDArray[Any]:
        """Upright axes run towards S, A and R, which are at the top and the left of a picture."""
        return np.moveaxis(volume.voxels, self.axis, 0)[self.index, ::-1, ::-1]

    def enlarged(self, plane: NDArray[Any]) -> NDArray[np.float32]:
        return np.asarray(Image.fromarray(plane.astype(np.float32)).resize(self.size))

    def outline(self, mask: NDArray[np.bool_], colour: Colour, pixels: int = 2) -> None:
        if mask.any():
            inside = self.enlarged(mask) > 0.5
            self.pixels[inside & ~ndimage.binary_erosion(inside, iterations=pixels)] = colour


def check_picture_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".png":
        raise PHNetError(f"Cannot write {path}: a picture's name must end in .png.")
    check_target(path, overwrite)


def write_planes(
    scan: Volume,
    organs: Segmentation,
    paint: Callable[[Panel], object],
    legend: Sequence[LegendEntry],
    path: Path,
) -> None:
    """Save `draw_planes`'s picture as PNG."""
    picture = draw_planes(scan, organs, paint, legend)
    with writing(path) as draft:
        picture.save(draft, "PNG", compress_level=3)


def draw_planes(
    scan: Volume,
    organs: Segmentation,
    paint: Callable[[Panel], object],
    legend: Sequence[LegendEntry],
) -> Image.Image:
    """Paint the three slices that show the most of `organs`. Both volumes must be upright."""
    font = ImageFont.load_default(15)
    width = 3 * _PANEL_PIXELS + 4 * _GAP
    longest = max((font.getlength(entry.text) for entry in legend), default=0)
    cell = min(int(longest) + 50, width - 2 * _GAP)
    columns, top = (width - 2 * _GAP) // cell, _PANEL_PIXELS + 3 * _GAP
    height = top + -(-len(legend) // columns) * _LEGEND_ROW + _GAP
    picture = Image.new("RGB", (width, height), _BACKGROUND)
    pen, window = ImageDraw.Draw(picture), _window(scan)
    for axis, (title, left, right) in enumerate(_TITLES):
        paint(panel := Panel(scan, axis, _best_slice(organs, axis), window))
        x, half = _GAP + axis * (_PANEL_PIXELS + _GAP), _PANEL_PIXELS // 2
        picture.paste("black", (x, _GAP, x + _PANEL_PIXELS, _GAP + _PANEL_PIXELS))
        corner = x + half - panel.size[0] // 2, _GAP + half - panel.size[1] // 2
        picture.paste(Image.fromarray(panel.pixels), corner)
        for place, text, anchor in (
            ((x + 6, _GAP + 6), title, "la"),
            ((x + 6, _GAP + half), left, "lm"),
            ((x + _PANEL_PIXELS - 6, _GAP + half), right, "rm"),
        ):
            pen.text(place, text, _TEXT, font, anchor, stroke_width=2, stroke_fill="black")
    for n, entry in enumerate(legend):
        x, y = 2 * _GAP + n % columns * cell, top + n // columns * _LEGEND_ROW
        pen.rectangle((x, y, x + 14, y + 14), entry.colour if entry.present else None, entry.colour)
        pen.text((x + 22, y + 7), entry.text, _TEXT if entry.present else _FAINT, font, "lm")
    return picture


def _window(scan: Volume) -> tuple[float, float]:
    low, high = np.nanpercentile(scan.voxels[::4, ::4, ::4].astype(np.float32), [1, 99.5])
    is_ct = low < _SOFT_TISSUE_HU[0] / 2
    return _SOFT_TISSUE_HU if is_ct else (low, max(high, low + 1e-6))


def _best_slice(organs: Segmentation, axis: int) -> int:
    """The slice that cuts the most organs near their widest, or else the middle one."""
    steps = [1 if a == axis else max(n // 100, 1) for a, n in enumerate(organs.voxels.shape)]
    slices = np.moveaxis(organs.voxels[:: steps[0], :: steps[1], :: steps[2]], axis, 0)
    areas = np.array([np.bincount(s.ravel(), minlength=256)[1:] for s in slices])
    merit = np.sqrt(areas / np.maximum(areas.max(axis=0), 1)).sum(axis=1)
    return int(merit.argmax()) if merit.any() else len(slices) // 2
