"""What each result was made from, kept in a hidden folder beside it.

There is one small file a result, so that shards need no lock.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from phnet.files import writing
from phnet.measurement import Measurement
from phnet.schema import parse

_FOLDER = ".phnet"


@dataclass(frozen=True)
class Origin:
    scan: str
    model: str
    options: str

    def differences(self, other: Origin) -> list[str]:
        words = {"scan": "another scan", "model": "another model", "options": "other options"}
        return [text for name, text in words.items() if getattr(self, name) != getattr(other, name)]


@dataclass(frozen=True)
class Record:
    origin: Origin
    result: str
    measurements: tuple[Measurement, ...] = ()


def fingerprint(*paths: Path) -> str:
    """Of the contents of files, and of the files directly in folders."""
    digest = hashlib.sha256()
    for path in paths:
        files = sorted(p for p in path.glob("[!.]*") if p.is_file()) if path.is_dir() else [path]
        for each in files:
            with each.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def read_record(target: Path) -> Record | None:
    try:
        return parse(Record, json.loads(_path(target).read_bytes()), "record")
    except (OSError, ValueError):
        return None


def write_record(target: Path, origin: Origin, measurements: tuple[Measurement, ...] = ()) -> None:
    with writing(_path(target)) as draft:
        draft.write_text(json.dumps(asdict(Record(origin, fingerprint(target), measurements))))


def _path(target: Path) -> Path:
    return target.parent / _FOLDER / f"{target.name}.json"
