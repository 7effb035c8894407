"""A run's folder: one command at a time works in it, with the cache beside it."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from phnet.errors import PHNetError
from phnet.files import check_target
from phnet_train import team
from phnet_train.data.cache import Cache
from phnet_train.request import CHECKPOINT


@contextmanager
def working_in(folder: Path) -> Iterator[Cache]:
    """The cache is let go unless there is a checkpoint to go on from. A mistake leaves nothing."""
    if not team.is_first():
        team.wait()
        yield Cache.beside(folder)
        return
    check_target(folder, overwrite=True, folder=True)
    lock = folder / ".lock"
    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(lock, timeout=0))
            cache = Cache.beside(folder)
            cache.claim()
        except Timeout as error:
            raise PHNetError(f"Another run is at work in {folder}. Give each its own.") from error
        except OSError as error:
            raise PHNetError(f"Cannot write {folder}: {error.strerror or error}.") from error
        for draft in folder.glob(".phnet-????????/"):  # of a run that was killed
            shutil.rmtree(draft)

        def leave() -> None:
            if not any(folder.rglob(CHECKPOINT)):
                cache.release()
            stack.close()
            with suppress(OSError):
                lock.unlink(missing_ok=True)
                folder.rmdir()  # if it is empty

        team.wait()
        try:
            yield cache
        except (Exception, KeyboardInterrupt):  # but not SIGTERM: a job comes back for it
            leave()
            raise
        leave()
