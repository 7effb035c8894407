"""A picture of a result: three planes with outlines, and a legend."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from phnet.errors import PHNetError
from phnet.files import check_target, writing
from phnet.volume import Grid, Segmentation, Volume

_PANEL_PIXELS, _GAP, _LEGEND_ROW = 440, 8, 26
_SOFT_TISSUE_HU = (-160, 240)
_BACKGROUND, _TEXT, _FAINT = (16, 18, 22), (235, 235, 235), (140, 144, 152)


@dataclass(frozen=True)
class _Plane:
    """Seen as radiologists do. Axes are those of an upright volume: S, A and R."""

    name: str
    axis: int
    left_right: str


_PLANES = _Plane("axial", 0, "RL"), _Plane("coronal", 1, "RL"), _Plane("sagittal", 2, "AP")


def check_preview_path(path: Path) -> None:
    if path.suffix.lower() != ".png":
        raise PHNetError(f"Cannot write {path}: a preview's name must end in .png.")


def write_preview(
    scan: Volume, result: Segmentation, path: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Write a PNG of the axial, coronal and sagittal slices that show the most of the organs."""
    path = Path(path)
    check_preview_path(path)
    check_target(path, overwrite)
    if not scan.grid.matches(result.grid):
        raise PHNetError("The segmentation does not lie on this scan's grid.")
    picture = _draw(scan.upright(), result.upright())
    with writing(path) as draft:
        picture.save(draft, "PNG", compress_level=3)


def _draw(scan: Volume, result: Segmentation) -> Image.Image:
    font = ImageFont.load_default(15)
    found = result.found()
    legend = [(o, o.name if o in found else f"{o.name} (not found)") for o in result.organs]
    width = 3 * _PANEL_PIXELS + 4 * _GAP
    cell = min(int(max(font.getlength(text) for _, text in legend)) + 50, width - 2 * _GAP)
    columns = (width - 2 * _GAP) // cell
    top = _PANEL_PIXELS + 3 * _GAP
    height = top + -(-len(legend) // columns) * _LEGEND_ROW + _GAP
    picture = Image.new("RGB", (width, height), _BACKGROUND)
    pen = ImageDraw.Draw(picture)
    window = _window(scan)
    for n, plane in enumerate(_PLANES):
        x, middle = _GAP + n * (_PANEL_PIXELS + _GAP), _GAP + _PANEL_PIXELS // 2
        picture.paste(_panel(scan, result, plane.axis, window), (x, _GAP))
        for place, text, anchor in (
            ((x + 6, _GAP + 6), plane.name, "la"),
            ((x + 6, middle), plane.left_right[0], "lm"),
            ((x + _PANEL_PIXELS - 6, middle), plane.left_right[1], "rm"),
        ):
            pen.text(place, text, _TEXT, font, anchor, stroke_width=2, stroke_fill="black")
    for n, (organ, text) in enumerate(legend):
        x, y = 2 * _GAP + n % columns * cell, top + n // columns * _LEGEND_ROW
        pen.rectangle(
            (x, y, x + 14, y + 14), organ.colour if organ in found else None, organ.colour
        )
        pen.text((x + 22, y + 7), text, _TEXT if organ in found else _FAINT, font, "lm")
    return picture


def _window(scan: Volume) -> tuple[float, float]:
    low, high = np.nanpercentile(scan.voxels[::4, ::4, ::4].astype(np.float32), [1, 99.5])
    is_ct = low < _SOFT_TISSUE_HU[0] / 2
    return _SOFT_TISSUE_HU if is_ct else (low, max(high, low + 1e-6))


def _panel(
    scan: Volume, result: Segmentation, axis: int, window: tuple[float, float]
) -> Image.Image:
    index = _best_slice(result, axis)
    grey = np.interp(
        np.nan_to_num(np.moveaxis(scan.voxels, axis, 0)[index], nan=window[0]), window, (0, 255)
    )
    labels = np.moveaxis(result.voxels, axis, 0)[index]
    size = _size_in_pixels(scan.grid, axis)
    # Upright axes run towards S, A and R. Those are at the top and at the left of a picture.
    pixels = np.array(
        Image.fromarray(grey[::-1, ::-1].astype(np.uint8)).resize(size).convert("RGB")
    )
    for organ in result.organs:
        if (mask := labels[::-1, ::-1] == organ.label).any():
            inside = np.asarray(Image.fromarray(mask * np.uint8(255)).resize(size)) > 127
            pixels[inside & ~ndimage.binary_erosion(inside, iterations=2)] = organ.colour
    panel = Image.new("RGB", (_PANEL_PIXELS, _PANEL_PIXELS))
    panel.paste(
        Image.fromarray(pixels), ((_PANEL_PIXELS - size[0]) // 2, (_PANEL_PIXELS - size[1]) // 2)
    )
    return panel


def _size_in_pixels(grid: Grid, axis: int) -> tuple[int, int]:
    height, width = np.delete(grid.extent_mm, axis) * _PANEL_PIXELS / grid.extent_mm.max()
    return max(int(width), 1), max(int(height), 1)


def _best_slice(result: Segmentation, axis: int) -> int:
    """The slice that cuts the most organs near their widest, or else the middle one."""
    steps = [1 if a == axis else max(n // 100, 1) for a, n in enumerate(result.voxels.shape)]
    slices = np.moveaxis(result.voxels[:: steps[0], :: steps[1], :: steps[2]], axis, 0)
    areas = np.array([np.bincount(s.ravel(), minlength=256)[1:] for s in slices])
    merit = np.sqrt(areas / np.maximum(areas.max(axis=0), 1)).sum(axis=1)
    return int(merit.argmax()) if merit.any() else len(slices) // 2
