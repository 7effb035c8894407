"""The worker's loop.

Each request is answered by `progress` messages, and then by a `result` or an `error`. The worker
ends the moment that its input closes.
"""

from __future__ import annotations

import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable
from io import BufferedIOBase

import phnet
from phnet.errors import PHNetError
from phnet.startup import importing, tune_process
from phnet.worker import tasks
from phnet.worker.messages import Message, receive, send

_writing = threading.Lock()


def main() -> None:
    incoming, outgoing = _take_standard_streams()
    requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    sys.path[:0] = sys.argv[1:]
    tune_process()
    with importing():  # now, while the user is still choosing
        from phnet.inference.device import choose_device

        _ = phnet.segment
    send(outgoing, Message("ready", 0, {"device": choose_device().type}))
    while True:
        _answer(requests.get(), lambda reply: send(outgoing, reply))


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
            del request  # or the scan would stay in memory until the next one
    except Exception:
        traceback.print_exc()
    with _writing:  # an export is finished first, so that no draft is left
        os._exit(0)  # also in the middle of a convolution: this is how Cancel works


def _answer(request: Message, reply: Callable[[Message], None]) -> None:
    number = request.number
    try:
        if request.kind == "export":
            with _writing:
                result = tasks.export(request)
        else:
            result = tasks.segment(
                request, lambda n: reply(Message("progress", number, {"done": n}))
            )
        reply(result)
    except PHNetError as error:
        reply(Message("error", number, {"text": str(error)}))
    except Exception as error:
        text = f"That failed: {type(error).__name__}: {error}"
        reply(Message("error", number, {"text": text, "details": traceback.format_exc()}))


main()
