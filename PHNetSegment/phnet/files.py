"""Care with a user's files: none is left half written, and no input is lost."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from phnet.errors import PHNetError, WriteError


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a draft's path. The draft becomes `path` in one step, if the block ends well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".phnet-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            if draft.is_dir() and path.is_dir():
                # Another file is not ours to remove, and must not pass for a part of this result.
                if others := {p.name for p in path.glob("[!.]*")} - {
                    p.name for p in draft.iterdir()
                }:
                    raise PHNetError(f"{path} also holds {min(others)}. Choose another folder.")
                for file in draft.iterdir():
                    file.replace(path / file.name)
            else:
                draft.replace(path)
    except OSError as error:
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.") from error


def protect_inputs(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Raise if an output is an input or another output, by whatever name, link or letter case."""
    taken = {_identity(path): "an input, and no input is ever written over" for path in inputs}
    for path in outputs:
        if (identity := _identity(path)) in taken:
            raise PHNetError(f"{path} is {taken[identity]}.")
        taken[identity] = "the name of two outputs, and each needs its own"


def is_visible(path: Path) -> bool:
    """Not a hidden file, nor the copy that macOS makes of each file in a zip."""
    return not any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def _identity(path: Path) -> object:
    """A file's number on its disk. Of a file to come, the name as the loosest disk sees it."""
    with suppress(OSError, ValueError):
        if (status := path.stat()).st_ino:
            return status.st_dev, status.st_ino
    return os.path.realpath(path).casefold()


def check_target(path: Path, overwrite: bool = False, folder: bool = False) -> None:
    """Raise if `path` is taken or cannot be written, so that no work is done in vain."""
    if os.path.exists(path) and os.path.isdir(path) != folder:
        raise PHNetError(f"Cannot write {path}: it is a {'file' if folder else 'folder'}.")
    if os.path.lexists(path) and not overwrite:
        raise PHNetError(f"{path} exists already. Choose another name, or ask to overwrite it.")
    places = [path, *path.absolute().parents] if folder else path.absolute().parents
    nearest = next(place for place in places if os.path.exists(place))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise PHNetError(f"Cannot write {path}: {nearest} is no folder that you may write in.")
