"""What the panel and the worker send each other: a line of JSON, then any voxels that it announces.

Voxels go through the pipes too. So they are never in a file or in named memory, a crash of either
side leaves no copy of the scan, and every system runs the same code.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any

import numpy as np

from phnet.volume import Volume


@dataclass(frozen=True)
class Message:
    """`number` pairs the replies with their request."""

    kind: str
    number: int
    fields: dict[str, Any]
    volume: Volume | None = None


def send(pipe: BufferedIOBase, message: Message) -> None:
    head = {"kind": message.kind, "number": message.number, "fields": message.fields}
    if volume := message.volume:
        head["volume"] = volume.voxels.shape, volume.voxels.dtype.str, volume.ijk_to_ras.tolist()
    pipe.write(json.dumps(head).encode() + b"\n")
    if volume:
        pipe.write(np.ascontiguousarray(volume.voxels).data.cast("B"))
    pipe.flush()


def receive(pipe: BufferedIOBase) -> Message | None:
    """The next message, or None once the other side has gone."""
    line = pipe.readline()
    if not line.endswith(b"\n"):
        return None
    head = json.loads(line)
    if "volume" in head:
        shape, dtype, ijk_to_ras = head["volume"]
        head["volume"] = Volume(voxels := np.empty(shape, dtype), np.array(ijk_to_ras))
        if pipe.readinto(voxels.data.cast("B")) != voxels.nbytes:
            return None
    return Message(**head)
