"""Settling which organs a set of named masks holds."""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from fnmatch import fnmatchcase

from phnet.errors import PHNetError
from phnet.io import seg_nrrd
from phnet.organs import Organ, name_key, name_words, organ_named, side_in
from phnet_train.data.case import MASK_WORD, Case, holds_segments, naming, stem
from phnet_train.data.declared import FILE, MOST_ORGANS, Declared

_ALIKE = 0.85
_UNNAMED = re.compile(rf"(segment|{MASK_WORD})?\d*")
_LESION = re.compile(r"(?i)lesion|tumou?r|cancer|nodule|node|cyst|mass|metasta|stone|oma\b|[gcp]tv")
_ADVICE = f'Say what is meant in {FILE}: {{"rename": {{"NAME": "ORGAN"}}}}.'


def is_lesion(name: str) -> bool:
    """By its name. A lesion may come in many pieces, and lie within any organ."""
    return bool(_LESION.search(name))


def organ_name(name: str, case: Case, declared: Declared) -> str | None:
    """What a mask's name stands for, without its case's name or "mask". None leaves it out."""
    own = re.escape(case.name.rpartition("/")[2])
    plain = re.sub(rf"(?i)^{own}[ ._-]+(?=.)|(?<=.)[ ._-]+{own}$", "", name)
    plain = re.sub(rf"(?i)(?<=.)[ ._-]+({MASK_WORD})$", "", plain)
    rules = (new for old, new in declared.rename if _matches(name, old) or _matches(plain, old))
    return next(rules, plain)


def organs_of(
    cases: Sequence[Case], declared: Declared, known: tuple[Organ, ...] = ()
) -> tuple[tuple[Organ, ...], list[str]]:
    """The organs, and the faults of their names, also beside those that are `known` already.

    They are numbered by name, unless they are declared.
    """
    spellings: dict[str, list[Organ]] = defaultdict(list)
    holders: dict[str, set[str]] = defaultdict(set)
    faults = []
    for case in cases:
        try:
            for organ in _organs_in(case, declared):
                spellings[name_key(organ.name)].append(organ)
                holders[name_key(organ.name)].add(case.name)
        except PHNetError as error:
            faults.append(str(error))
    chosen = {key: _commonest(spellings[key]) for key in sorted(spellings)}

    def where(key: str) -> str:
        others = f" and {len(holders[key]) - 1} more" * (len(holders[key]) > 1)
        return f"{chosen[key].name!r} (in {min(holders[key])}{others})"

    if declared.organs:
        unknown = sorted(chosen.keys() - {name_key(organ.name) for organ in declared.organs})
        faults += [f"{where(key)} is not among the declared labels. {_ADVICE}" for key in unknown]
        return declared.organs, faults
    if len(chosen) > MOST_ORGANS:
        raise PHNetError(f"The masks have {len(chosen)} names; a model has {MOST_ORGANS} at most.")
    settled = {name_key(new) for _, new in declared.rename if new}
    unnamed = {key for key in chosen if _UNNAMED.fullmatch(key)}
    if len(chosen) + len(known) > 1 and chosen.keys() != {name_key(o.name) for o in known}:
        faults += [
            f"{where(k)} has no name of its own. {_ADVICE}" for k in sorted(unnamed - settled)
        ]
    for one, other in itertools.combinations(sorted(chosen.keys() - unnamed), 2):
        names = chosen[one].name, chosen[other].name
        if not {one, other} <= settled and _near_miss(*names, holders[one], holders[other]):
            faults.append(f"{where(one)} and {where(other)} may be one organ. {_ADVICE}")
    for key in sorted(chosen.keys() - settled - {name_key(organ.name) for organ in known}):
        for name in (organ.name for organ in known if name_key(organ.name) not in chosen):
            if _near_miss(chosen[key].name, name, holders[key], set()):
                faults.append(f"{where(key)} may be the model's {name!r}. {_ADVICE}")
    if (
        len(set().union(*holders.values())) > 2
        and max(map(len, holders.values())) == 1
        and not known
    ):
        faults.append(
            f"No two cases have a mask of one name, such as {where(min(chosen))}. {_ADVICE}"
        )
    return tuple(_numbered(organ, n) for n, organ in enumerate(chosen.values(), 1)), faults


def _matches(name: str, pattern: str) -> bool:
    spellings = name_key, lambda text: re.sub(r"[\s_-]", "", text.lower())  # the side last, or not
    return any(fnmatchcase(key(name), key(pattern).replace("[", "[[]")) for key in spellings)


def _organs_in(case: Case, declared: Declared) -> list[Organ]:
    found: list[Organ] = []
    with naming(case):
        try:
            for path in case.mask_paths:
                own = holds_segments(path)
                found += seg_nrrd.read_organs(path) if own else [organ_named(stem(path), 1)]
            names = [organ_name(organ.name, case, declared) for organ in found]
            return [
                organ if name == organ.name else organ_named(name, 1)
                for organ, name in zip(found, names, strict=True)
                if name is not None
            ]
        except ValueError as error:
            raise PHNetError(f"{error}.") from error


def _commonest(organs: list[Organ]) -> Organ:
    ((name, _),) = Counter(organ.name for organ in organs).most_common(1)
    return next(organ for organ in organs if organ.name == name)


def _numbered(found: Organ, label: int) -> Organ:
    """A segment's own terminology is kept. Its colour seldom tells it from the other cases'."""
    organ = organ_named(found.name, label)
    if organ.snomed or not found.snomed or found.snomed.meaning == "Tissue":  # Slicer's default
        return organ
    return replace(organ, snomed=found.snomed, category=found.category, region=found.region)


def _near_miss(one: str, other: str, with_one: set[str], with_other: set[str]) -> bool:
    """Two names that one case uses side by side are two organs, but for "lesion 1", "lesion 2"."""
    sides = side_in(one), side_in(other)
    if all(sides) and sides[0] != sides[1]:
        return False
    words = [[w for w in name_words(name) if not w.isdigit()] for name in (one, other)]
    if words[0] == words[1]:
        return with_one != with_other
    if with_one & with_other:
        return False
    if is_lesion(one) == is_lesion(other) and any(set(a) < set(b) for a, b in (words, words[::-1])):
        return True
    first, second = ("".join(w for w in name_words(n) if w not in sides) for n in (one, other))
    return sorted(first) == sorted(second) or SequenceMatcher(None, first, second).ratio() >= _ALIKE
