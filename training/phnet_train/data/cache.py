"""What is known and prepared of each case, keyed by content and shared by the runs in one folder.

It holds copies of the scans, so it is private, and each goes when its last run has finished.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from phnet.files import writing

_NAME, _LOCK = ".phnet-cache", "lock"
_VERSION = 2  # of the entries


@dataclass(frozen=True)
class Cache:
    folder: Path
    run: Path

    @classmethod
    def beside(cls, run: Path) -> Cache:
        """In the run's own folder only if the one above is not ours to write in."""
        run = run.resolve()
        shared = run.parent / _NAME
        usable = os.access(shared if shared.exists() else run.parent, os.W_OK)
        return cls(shared if usable else run / _NAME, run)

    @property
    def _list(self) -> Path:
        """Of the entries that this run uses."""
        return self.folder / f"{self.run.name}.user"

    def claim(self) -> None:
        with FileLock(self.folder / _LOCK):
            self.folder.mkdir(exist_ok=True)
            self.folder.chmod(0o700)
            self._list.touch()

    def entry(self, key: object, make: Callable[[Path], object]) -> Path:
        """The file for `key`, which `make` writes unless some run has already."""
        name = hashlib.sha256(repr((_VERSION, key)).encode()).hexdigest()[:32]
        path = self.folder / name
        with FileLock(self.folder / _LOCK), self._list.open("a") as used:
            print(name, file=used)
        if not path.exists():
            with FileLock(self.folder / f"{name[:2]}.lock"):
                if not path.exists():
                    with writing(path) as draft:
                        make(draft)
        return path

    def release(self) -> None:
        """Remove what no other run uses. One whose folder has been deleted uses nothing."""
        with FileLock(self.folder / _LOCK):
            self._list.unlink(missing_ok=True)
            lists = [p for p in self.folder.glob("*.user") if (self.run.parent / p.stem).is_dir()]
            used = {name for path in lists for name in path.read_text().split()}
            for path in set(self.folder.iterdir()) - {self.folder / _LOCK}:
                if not lists or ("." not in path.name and path.name not in used):
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
            if lists:
                return
        with suppress(OSError):  # another run may just have come
            (self.folder / _LOCK).unlink(missing_ok=True)
            self.folder.rmdir()
