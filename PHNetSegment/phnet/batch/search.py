"""Finding the scans in a tree."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from phnet.files import is_visible
from phnet.io import file_ending

Scan = tuple[Path, ...]  # a file; or the folders of DICOM files that belong together


def scans_in(folder: Path, outputs: Iterable[Path]) -> Iterator[Scan]:
    """Image files, zip files and DICOM folders. What cannot be read is yielded, and fails later."""
    seen, dicom = set(map(os.path.realpath, outputs)), {}
    forbidden: list[OSError] = []
    for parent, folders, names in os.walk(folder, onerror=forbidden.append, followlinks=True):
        seen.add(os.path.realpath(parent))
        visible = sorted(name for name in folders if is_visible(Path(name)))
        folders[:] = [name for name in visible if os.path.realpath(Path(parent, name)) not in seen]
        others = []
        for path in (Path(parent, name) for name in names if is_visible(Path(name))):
            if not (file_ending(path) or path.suffix.lower() == ".zip"):
                others.append(path)
            elif not path.name.lower().endswith(".seg.nrrd"):
                yield (path,)
        others.sort()
        if ends := [p for order in (others, others[::-1]) for p in _first_dicom(order)]:
            dicom[Path(parent)] = ends
    yield from ((Path(error.filename),) for error in forbidden)
    yield from _joined(dicom)


def _first_dicom(paths: list[Path]) -> list[Path]:
    for path in paths:
        from phnet.io.dicom.files import looks_like_dicom

        try:
            with path.open("rb") as file:
                if looks_like_dicom(file):
                    return [path]
        except OSError:
            return [path]
    return []


def _joined(dicom: dict[Path, list[Path]]) -> list[Scan]:
    """A disc may spread one series over several folders. A copy of it is another scan."""
    groups: list[list[Path]] = []
    begun: dict[tuple[str, ...], tuple[list[Path], set[str]]] = {}
    for folder, ends in dicom.items():
        from phnet.io.dicom.files import sampled_slices

        own = sampled_slices(ends)
        earlier = (begun[key][0] for key in own if key in begun and not begun[key][1] & own[key])
        if (group := next(earlier, None)) is None:
            groups.append(group := [])
        group.append(folder)
        begun |= {key: (group, instances) for key, instances in own.items()}
    return [tuple(group) for group in groups]
