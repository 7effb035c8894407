"""Strict reading of JSON values into frozen dataclasses. `dataclasses.asdict` is the way back."""

from __future__ import annotations

import dataclasses
import inspect
import math
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def parse(kind: type[T], value: object, where: str) -> T:
    """Build a `kind` from JSON values, or raise a ValueError that names the setting at fault."""
    return cast(T, _parse(kind, value, where))


def _parse(kind: Any, value: object, where: str) -> object:
    origin, arguments = get_origin(kind), get_args(kind)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _parse_fields(_concrete(kind, value, where), value, where)
    if origin in (UnionType, Union):  # always `X | None`
        return None if value is None else _parse(arguments[0], value, where)
    if origin is tuple and isinstance(value, list | tuple):
        kinds = arguments[:1] * len(value) if arguments[-1] is ... else arguments
        if len(kinds) != len(value):
            raise ValueError(f"{where} needs {len(kinds)} values, not {len(value)}")
        return tuple(_parse(k, value[n], f"{where}[{n}]") for n, k in enumerate(kinds))
    if origin is Literal and any(type(value) is type(a) and value == a for a in arguments):
        return value
    if kind is float and type(value) in (int, float):
        if math.isfinite(number := cast(float, value)):
            return float(number)
    elif type(value) is kind:
        return value
    raise ValueError(f"{where} cannot be {value!r:.60}")


def _concrete(kind: Any, values: dict[str, object], where: str) -> Any:
    """For an abstract class, the subclass whose first field has the given value as its default."""
    if not inspect.isabstract(kind):
        return kind
    tag = dataclasses.fields(kind)[0].name
    known = {getattr(subclass, tag): subclass for subclass in kind.__subclasses__()}
    if not isinstance(name := values.get(tag), str) or name not in known:
        raise ValueError(f"{where}.{tag} is one of {', '.join(known)}, not {name!r:.60}")
    return known[name]


def _parse_fields(kind: Any, values: dict[str, object], where: str) -> object:
    kinds = get_type_hints(kind)
    for name in values:
        if name not in kinds:
            raise ValueError(f"{where} has no setting {name!r}; it has {', '.join(kinds)}")
    for field in dataclasses.fields(kind):
        if field.name not in values and field.default is dataclasses.MISSING:
            raise ValueError(f"{where} lacks {field.name!r}")
    return kind(**{name: _parse(kinds[name], v, f"{where}.{name}") for name, v in values.items()})
