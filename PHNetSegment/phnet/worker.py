"""The process that segments for Slicer: `python -m phnet.worker`.

A `segment` request names a model and brings a scan. It is answered by `progress` messages, and
then by a `result` or an `error`. The worker ends the moment that its input closes.
"""

from __future__ import annotations

import os
import queue
import threading
import traceback
from collections.abc import Callable
from dataclasses import asdict
from io import BufferedIOBase

import phnet
from phnet.errors import PHNetError
from phnet.messages import Message, receive, send
from phnet.startup import importing, use_huge_pages
from phnet.volume import box_around


def main() -> None:
    incoming, outgoing = _take_standard_streams()
    requests: queue.SimpleQueue[Message] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(incoming, requests), daemon=True).start()
    use_huge_pages()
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
    os._exit(0)  # also in the middle of a convolution: this is how Cancel works


def _answer(request: Message, reply: Callable[[Message], None]) -> None:
    number = request.number
    try:
        if request.kind != "segment" or request.volume is None:
            raise PHNetError(f"The worker knows no request {request.kind!r} without a scan.")
        result = phnet.segment(
            request.volume,
            phnet.load_model(request.fields["model"]),
            progress=lambda done: reply(Message("progress", number, {"done": done})),
        )
        labels = result.cropped(box_around(result.voxels) or (slice(1),) * 3)
        fields = {"organs": [asdict(organ) for organ in result.organs]}
        reply(Message("result", number, fields, labels))
    except PHNetError as error:
        reply(Message("error", number, {"text": str(error)}))
    except Exception as error:
        text = f"Segmenting failed: {type(error).__name__}: {error}"
        reply(Message("error", number, {"text": text, "details": traceback.format_exc()}))


if __name__ == "__main__":
    main()
