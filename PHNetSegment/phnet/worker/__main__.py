from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

from phnet.errors import PHNetError
from phnet.worker.loop import Task, serve


def _load_tasks() -> Mapping[str, Task]:
    from phnet.correction.corrector import bundled_corrector
    from phnet.worker.tasks import Tasks

    with suppress(PHNetError):  # which the first click would report
        bundled_corrector()
    return Tasks().by_kind()


serve(_load_tasks)
