"""Which organ of a mask `phnet correct --organ` means. A plain label map has no names."""

import re
from dataclasses import replace

from phnet.errors import PHNetError
from phnet.model.catalogue import DEFAULT_MODEL
from phnet.naming import find_organ
from phnet.organs import Organ, name_key, organ_named
from phnet.volume import Segmentation

_NAMELESS = re.compile(r"label_([0-9]{1,3})")


def named(
    layers: list[Segmentation], known: tuple[Organ, ...], wanted: str, told: bool, new: bool
) -> list[Segmentation]:
    """Give a plain label map the model's names, unless the user goes by its values."""
    organs = [organ for layer in layers for organ in layer.organs]
    if len(layers) > 1 or not all(_NAMELESS.fullmatch(organ.name) for organ in organs):
        return layers
    by_label = {organ.label: organ for organ in known}
    if not told:
        if _NAMELESS.fullmatch(wanted.strip().lower()) or new:
            return layers
        if [organ.label for organ in organs] in ([1], [255]):  # one organ's own mask
            by_label = {organs[0].label: _own_organ(wanted, organs[0].label)}
        elif strange := [organ.label for organ in organs if organ.label not in by_label]:
            raise PHNetError(
                f"The mask has no names, and values that {DEFAULT_MODEL} lacks: {strange}. Give "
                "its value as --organ label_N, or the model that made it as --model."
            )
        else:  # the others' names would be a guess
            by_label = {n: o for n, o in by_label.items() if name_key(o.name) == name_key(wanted)}
    return [replace(layers[0], organs=tuple(by_label.get(o.label, o) for o in organs))]


def chosen(
    layers: list[Segmentation], known: tuple[Organ, ...], wanted: str, new: bool
) -> tuple[int, Organ]:
    """The organ and its layer. One that the mask lacks starts empty, in the first layer."""
    present = [organ for layer in layers for organ in layer.organs]
    names = {name_key(organ.name) for organ in present}
    choice = present + [organ for organ in known if name_key(organ.name) not in names]
    if name_key(wanted) not in {name_key(organ.name) for organ in choice}:
        if value := _NAMELESS.fullmatch(wanted.strip().lower()):
            for organ in layers[0].organs:
                if organ.label == int(value[1]):
                    return 0, organ
        if value or new:
            choice.append(_own_organ(wanted, int(value[1]) if value else 1))
    try:
        organ = find_organ(choice, wanted)
    except PHNetError as error:
        raise PHNetError(f"{error} To start one of that name, add --new.") from None
    for n, layer in enumerate(layers):
        if organ in layer.organs:
            return n, organ
    taken = {other.label for other in layers[0].organs}
    free = [label for label in (organ.label, *range(1, 256)) if label not in taken]
    if not free:
        raise PHNetError(f"The mask has no label left for {organ.name}.")
    return 0, replace(organ, label=free[0])


def _own_organ(name: str, label: int) -> Organ:
    try:
        return organ_named(name, label)
    except ValueError as error:
        raise PHNetError(f"Cannot start that organ: {error}.") from None
