"""What the panel and the worker send each other: a line of JSON, then any voxels that it announces.

Voxels go through the pipes too. So they are never in a file or in named memory, a crash of either
side leaves no copy of the scan, and every system runs the same code.
"""

from __future__ import annotations

import json
from dataclasses import dataclass
from io import BufferedIOBase
from typing import Any, NamedTuple

import numpy as np

from phnet.volume import Volume


@dataclass(frozen=True)
class Message:
    """`number` pairs the replies with their request."""

    kind: str
    number: int
    fields: dict[str, Any]
    volumes: tuple[Volume, ...] = ()


class Result(NamedTuple):
    """What a task answers with."""

    fields: dict[str, Any]
    volumes: tuple[Volume, ...] = ()


def send(pipe: BufferedIOBase, message: Message) -> None:
    layouts = [(v.voxels.shape, v.voxels.dtype.str, v.ijk_to_ras.tolist()) for v in message.volumes]
    pipe.write(json.dumps([message.kind, message.number, message.fields, layouts]).encode() + b"\n")
    for volume in message.volumes:
        pipe.write(np.ascontiguousarray(volume.voxels).data.cast("B"))
    pipe.flush()


def receive(pipe: BufferedIOBase) -> Message | None:
    """The next message, or None once the other side has gone."""
    line = pipe.readline()
    if not line.endswith(b"\n"):
        return None
    kind, number, fields, layouts = json.loads(line)
    volumes = tuple(Volume(np.empty(shape, dtype), matrix) for shape, dtype, matrix in layouts)
    for volume in volumes:
        if pipe.readinto(volume.voxels.data.cast("B")) != volume.voxels.nbytes:
            return None
    return Message(kind, number, fields, volumes)
