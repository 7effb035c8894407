"""Organs: what a label value stands for."""

from __future__ import annotations

import colorsys
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from phnet.errors import PHNetError

Colour = tuple[int, int, int]
Side = Literal["left", "right"]


@dataclass(frozen=True)
class Code:
    """A SNOMED CT concept."""

    value: str
    meaning: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[0-9]{6,16}", self.value) or not re.fullmatch(
            r"[^~^|\\\0-\x1f]+", self.meaning
        ):
            raise ValueError(f"{self.value!r:.30} {self.meaning!r:.70} is no SNOMED CT concept")


SIDES: dict[Side, Code] = {"left": Code("7771000", "Left"), "right": Code("24028007", "Right")}
ANATOMY, TISSUE = Code("123037004", "Anatomical Structure"), Code("85756007", "Tissue")
LARGE_PIECE = 0.2  # of an organ's largest
MODEL_TAG = "PHNetSegment.Model"  # in Slicer, of a segment that a model made
CUT_TAG = "PHNetSegment.CutByRegion"  # of a segment, and of a node that was made in a region


@dataclass(frozen=True)
class Organ:
    """A named class of a model.

    `clean_up` keeps its "largest" piece, or its "large" ones: those of a fifth of the largest or
    more. What is kept is dropped too if it is under `least_ml`, unless the scan's edge cuts it.
    A model is sure of the organ if it is sure of `sure_ml` of it: see `inference.clean_up`.
    """

    label: int
    name: str
    colour: Colour
    snomed: Code | None = None
    side: Side | None = None
    clean_up: Literal["largest", "large", "none"] = "none"
    least_ml: float = 0
    category: Code = ANATOMY
    region: Code | None = None  # where a finding lies; the side is then the region's
    sure_ml: float = 0

    def __post_init__(self) -> None:
        if not 1 <= self.label <= 255:
            raise ValueError(f"the label of {self.name!r} is {self.label}, not one of 1 to 255")
        if not self.name.strip() or not self.name.isprintable():
            raise ValueError(f"{self.name!r} is no name for an organ")
        if not all(0 <= part <= 255 for part in self.colour):
            raise ValueError(f"the colour of {self.name!r} is {self.colour}, not 8-bit RGB")

    @property
    def terminology(self) -> str | None:
        """The organ as a `TerminologyEntry` tag of Slicer's, if it has a code."""
        if self.snomed is None:
            return None
        side = SIDES[self.side] if self.side else None
        own = self.category, self.snomed, None if self.region else side
        place = self.region, side if self.region else None
        own_text, place_text = (
            "~".join(f"SCT^{code.value}^{code.meaning}" if code else "^^" for code in codes)
            for codes in (own, place)
        )
        return (
            f"Segmentation category and type - DICOM master list~{own_text}"
            f"~Anatomic codes - DICOM master list~{place_text}"
        )

    def check_side(self) -> None:
        """A segment that is renamed to the other side keeps its old terminology."""
        if self.side and side_in(self.name) not in (None, self.side):
            raise PHNetError(
                f"The terminology of {self.name} says {self.side}. Make the two agree."
            )

    def with_terminology(self, tag: str) -> Organ:
        """This organ with the SNOMED CT codes of a `TerminologyEntry` tag."""
        parts = [*map(_code_in, tag.split("~")), *[None] * 7]
        _, category, kind, kind_side, _, region, region_side = parts[:7]
        sides = {code.value for code in (kind_side, region_side) if code}
        side = next((name for name, code in SIDES.items() if code.value in sides), None)
        return replace(self, snomed=kind, side=side, category=category or TISSUE, region=region)


def _code_in(text: str) -> Code | None:
    scheme, *rest = text.split("^")
    try:
        return Code(*rest) if scheme == "SCT" and len(rest) == 2 else None
    except ValueError:
        return None


def side_in(name: str) -> Side | None:
    return next((side for side in SIDES if side in name_words(name)), None)


# Each is one connected piece in a patient. Neighbours have colours that are easy to tell apart.
_ANATOMY: dict[str, tuple[Code, Colour]] = {
    "aorta": (Code("15825003", "Aorta"), (230, 57, 70)),
    "brainstem": (Code("119238007", "Brain Stem"), (245, 220, 80)),
    "esophagus": (Code("32849002", "Esophagus"), (245, 150, 190)),
    "gallbladder": (Code("28231008", "Gallbladder"), (80, 200, 90)),
    "kidney_left": (Code("64033007", "Kidney"), (60, 200, 210)),
    "kidney_right": (Code("64033007", "Kidney"), (70, 130, 240)),
    "larynx": (Code("4596009", "Larynx"), (225, 135, 70)),
    "liver": (Code("10200004", "Liver"), (225, 135, 70)),
    "mandible": (Code("91609006", "Mandible"), (165, 110, 225)),
    "pancreas": (Code("15776009", "Pancreas"), (245, 220, 80)),
    "parotid_left": (Code("45289007", "Parotid gland"), (60, 200, 210)),
    "parotid_right": (Code("45289007", "Parotid gland"), (70, 130, 240)),
    "spinal_cord": (Code("2748008", "Spinal cord"), (80, 200, 90)),
    "spleen": (Code("78961009", "Spleen"), (165, 110, 225)),
    "stomach": (Code("69695003", "Stomach"), (245, 150, 190)),
}
# The scan's edge or one weak spot can cut these in two.
_LONG = ("aorta", "esophagus", "mandible", "pancreas", "spinal_cord", "stomach")


def name_words(name: str) -> list[str]:
    """In lower case, with any side spelt out and last."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFC", name).strip())
    words = re.split(r"[\s_-]+", spaced.lower())
    if len(words) > 1:
        words[-1] = {"l": "left", "r": "right"}.get(words[-1], words[-1])
    return sorted(words, key=lambda word: word in SIDES)


@lru_cache(4096)
def name_key(name: str) -> str:
    """The same for "Left Kidney" and "kidney_left", and for "gall bladder" and "Gallbladder"."""
    return "".join(name_words(name))


def organ_named(name: str, label: int) -> Organ:
    """Describe a data set's class. An unknown one gets no code, and keeps all of its pieces."""
    for known, (code, colour) in _ANATOMY.items():
        if name_key(known) == name_key(name):
            clean_up: Literal["large", "largest"] = "large" if known in _LONG else "largest"
            return Organ(label, name, colour, code, side_in(known), clean_up)
    golden_turn = label * 0.381966 % 1
    r, g, b = (round(255 * part) for part in colorsys.hsv_to_rgb(golden_turn, 0.65, 0.95))
    return Organ(label, name, (r, g, b), side=side_in(name))
