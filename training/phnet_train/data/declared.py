"""What a data set's `dataset.json` says. Only label maps need one."""

from __future__ import annotations

import json
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from phnet.errors import PHNetError
from phnet.model.description import MAX_CHANNELS, Card
from phnet.organs import Organ, name_key, organ_named

FILE = "dataset.json"
_OWN_KEYS = ("partial_labels", "rename")  # the file has others, for other programs
MOST_ORGANS = 254  # the last value of a byte marks ignored voxels


@dataclass(frozen=True)
class Declared:
    card: Card = Card()
    channels: tuple[str, ...] = ()
    organs: tuple[Organ, ...] = ()
    ignore_label: int | None = None
    partial_labels: bool = False  # an organ that a label map lacks was not contoured there
    rename: tuple[tuple[str, str | None], ...] = ()


def read_declared(folder: Path) -> Declared:
    path = folder / FILE
    if not path.exists():
        return Declared()
    try:
        values = json.loads(path.read_bytes())
        for key in values.keys() - {*_OWN_KEYS}:
            if meant := get_close_matches(key.lower(), _OWN_KEYS, 1, 0.83):  # but not "name"
                raise ValueError(f"it has {key!r}, which looks like a misspelt {meant[0]!r}")
        for key in ("labels", "rename", "channel_names", "modality"):
            if not isinstance(values.get(key, {}), dict):
                raise ValueError(f'{key!r} must be a table, as in {{"name": value}}')
        labels = _by_name(values.get("labels", {}))
        ignore_label = labels.pop("ignore", None)
        if not isinstance(partial := values.get("partial_labels", False), bool):
            raise ValueError(f"partial_labels is true or false, not {partial!r}")
        rename = tuple(values.get("rename", {}).items())
        if not all(new is None or isinstance(new, str) for _, new in rename):
            raise ValueError("'rename' gives each name a new one, or null to leave it out")
        terms = values.get("licence", values.get("license", ""))
        card = Card(
            str(values.get("description", "")), str(values.get("reference", "")), str(terms)
        )
        channels = _channels(values.get("channel_names", values.get("modality", {})))
        return Declared(card, channels, _organs(labels), ignore_label, partial, rename)
    except OSError as error:
        raise PHNetError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise PHNetError(f"Cannot use {path}: {error}.") from error


def _channels(names: dict[str, Any]) -> tuple[str, ...]:
    by_number = {int(number): str(name).strip().upper() for number, name in names.items()}
    if sorted(by_number) != list(range(len(names))) or len(names) > MAX_CHANNELS:
        raise ValueError(f"its channels must be numbered from 0, and be {MAX_CHANNELS} at most")
    return tuple(by_number[number] for number in range(len(names)))


def _by_name(labels: dict[str, Any]) -> dict[str, int]:
    pairs = list(labels.items())
    if all(key.isdigit() for key in labels):  # written from value to name
        pairs = [(str(name), value) for value, name in pairs]
    for name, value in pairs:
        if not str(value).removesuffix(".0").isdigit():
            raise ValueError(f"the label of {name!r} is {value!r}, not one whole number")
    if len({name_key(name) for name, _ in pairs}) < len(pairs):
        raise ValueError("two of its organs' names are the same, or differ only in their spelling")
    return {"ignore" if name.lower() == "ignore" else name: int(float(v)) for name, v in pairs}


def _organs(labels: dict[str, int]) -> tuple[Organ, ...]:
    if len(set(labels.values())) < len(labels):
        raise ValueError("'labels' must name organs, each with a value of its own")
    if sum(map(bool, labels.values())) > MOST_ORGANS:
        raise ValueError(f"a model has {MOST_ORGANS} organs at most")
    pairs = sorted((value, name) for name, value in labels.items())
    return tuple(organ_named(name, value) for value, name in pairs if value)
