"""A worker's loop.

Each request is answered by `progress` messages, and then by a `result` or an `error`. The worker
ends the moment that its input closes.
"""

from __future__ import annotations

import importlib
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from io import BufferedIOBase

from phnet.errors import PHNetError
from phnet.startup import importing, tune_process
from phnet.worker.messages import Message, Result, receive, send

Progress = Callable[[float], None]
Task = Callable[[Message, Progress], Result]

uninterrupted = threading.Lock()  # held while files are written, so that no draft is left


def serve(load_tasks: Callable[[], Mapping[str, Task]]) -> None:
    """Answer requests by their kind. The arguments are further folders to import from."""
    incoming, outgoing = _take_standard_streams()
    requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    sys.path[:0] = sys.argv[1:]
    tune_process()
    with importing():  # now, while the user is still choosing
        from phnet.inference.device import choose_device

        tasks = load_tasks()
    send(outgoing, Message("ready", 0, {"device": choose_device().type}))
    while True:
        _answer(requests.get(), tasks, outgoing)


def _take_standard_streams() -> tuple[BufferedIOBase, BufferedIOBase]:
    """Keep the pipes to ourselves: a library may print, and on Windows one may probe stdin."""
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return incoming, outgoing


def _listen(incoming: BufferedIOBase, requests: queue.SimpleQueue[Message]) -> None:
    try:
        for request in iter(lambda: receive(incoming), None):
            requests.put(request)
            del request  # or its voxels would stay in memory until the next one
    except Exception:
        traceback.print_exc()
    with uninterrupted:
        os._exit(0)  # also in the middle of a convolution: this is how Cancel works


def _answer(request: Message, tasks: Mapping[str, Task], outgoing: BufferedIOBase) -> None:
    def reply(kind: str, result: Result) -> None:
        send(outgoing, Message(kind, request.number, *result))

    importlib.invalidate_caches()  # a task's packages may just have been installed
    try:
        task = tasks[request.kind]
        reply("result", task(request, lambda done: reply("progress", Result({"done": done}))))
    except PHNetError as error:
        reply("error", Result({"text": str(error)}))
    except MemoryError:
        reply("error", Result({"text": "Memory ran out. Close other scans, and try again."}))
    except Exception as error:
        text = f"That failed: {type(error).__name__}: {error}. Slicer's error log has the details."
        reply("error", Result({"text": text, "details": traceback.format_exc()}))
