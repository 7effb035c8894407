from __future__ import annotations

from collections.abc import Mapping

from phnet.worker.loop import Task, serve


def _load_tasks() -> Mapping[str, Task]:
    from phnet.worker.tasks import Tasks

    return Tasks().by_kind()


serve(_load_tasks)
