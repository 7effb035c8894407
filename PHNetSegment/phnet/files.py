"""Writing files so that none is left half written."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from phnet.errors import PHNetError


@contextmanager
def writing(path: Path) -> Iterator[Path]:
    """Yield a draft's path. The draft becomes `path` in one step, if the block ends well."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".phnet-", dir=path.parent) as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(path)
    except OSError as error:
        raise PHNetError(f"Cannot write {path}: {error.strerror or error}.") from error


def check_target(path: Path, overwrite: bool = False) -> None:
    """Raise if `path` is taken or cannot be written, so that no work is done in vain."""
    if os.path.isdir(path):
        raise PHNetError(f"Cannot write {path}: it is a folder.")
    if os.path.lexists(path) and not overwrite:
        raise PHNetError(f"{path} exists already. Choose another name, or ask to overwrite it.")
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise PHNetError(f"Cannot write {path}: {folder} is no folder that you may write in.")
