"""Finding organs by the names that a user types."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from phnet.errors import PHNetError
from phnet.organs import Organ, name_key


def find_organ(organs: Sequence[Organ], name: str) -> Organ:
    """The organ of just that name, or else the first that is spelt alike."""
    exact = [organ for organ in organs if organ.name == name]
    for organ in exact or (o for o in organs if name_key(o.name) == name_key(name)):
        return organ
    known = ", ".join(organ.name for organ in organs) or "none"
    raise PHNetError(f"There is no organ {name!r}. The organs are: {known}.")


def choose_organs(organs: Sequence[Organ], names: Iterable[str] | None) -> tuple[Organ, ...]:
    """The named organs, in the order of `organs`. None chooses all."""
    if names is None:
        return tuple(organs)
    chosen = {find_organ(organs, name) for name in ([names] if isinstance(names, str) else names)}
    if not chosen:
        raise PHNetError(
            f"No organ is chosen. The organs are: {', '.join(o.name for o in organs)}."
        )
    return tuple(organ for organ in organs if organ in chosen)


def organ_name(name: str, label: int) -> str:
    """A name from a file, made fit for an organ."""
    return "".join(c if c.isprintable() else " " for c in name).strip() or f"label_{label}"
