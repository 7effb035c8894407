"""The settings of a training run, and the file that changes them."""

from __future__ import annotations

import json
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, TypeVar

from phnet.errors import PHNetError
from phnet.model.description import Recipe, Stage
from phnet.networks.settings import NetworkSettings
from phnet.schema import parse
from phnet.volume import Float3, Int3

T = TypeVar("T")
Changes = dict[str, Any]

USED = "plan.used.json"
_SHARES = (
    *("weight_decay", "frozen_norms", "empty_scans", "warp", "bend", "enhancement", "blur"),
    *("contrast", "organ_contrast", "thick_slices", "bias_field", "cut_off", "mirror", "swell"),
    "sure_share",
)


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    network: NetworkSettings
    patch: Int3
    tiled: bool = False  # segment in windows of the patch's size, even if the network need not
    batch: int = 2
    steps: int | None = None  # the run's length, unless --steps or --minutes gives it
    optimizer: Literal["muon", "adamw", "sgd"] = "muon"
    learning_rate: float = 0.012
    schedule: Literal["trapezoid", "polynomial"] = "trapezoid"
    weight_decay: float = 0.05
    frozen_norms: float = 0.2  # the last share of the run, trained with batch norms as they ship
    mixed_precision: bool = True
    compile: bool = False
    empty_scans: float | None = None  # the share of patches from scans that hold no organ
    warp: float = 1  # the share that are turned and zoomed; the others keep the scan's own voxels
    turn_degrees: Float3 = (20, 10, 10)  # the most, about each axis
    swell: float = 0  # the share in which the organ at the centre is swollen or shrunk
    mirror: float = 0  # the share in which left and right are exchanged
    bend: float = 0.025  # how far half of the patches are bent, as a share of their size
    enhancement: float = 0  # the share given another contrast phase: for soft organs in CT only
    blur: float = 0  # the share that are blurred
    contrast: float = 0  # and of those whose contrast is changed
    organ_contrast: float = 0  # or each organ's own brightness, in CT
    thick_slices: float = 0.2  # or that get thicker slices
    bias_field: float = 0  # or an MR coil's uneven brightness
    cut_off: float = 0  # or a smaller field of view
    sure_share: float = 0  # of an organ's usual volume, for its `sure_ml`
    seed: int = 0

    def __post_init__(self) -> None:
        stride, least = self.network.deepest_stride, tuple(2 * n for n in self.network.period)
        if any(size % n or size < 2 * n for size, n in zip(self.patch, stride, strict=True)):
            raise ValueError(f"patch must be two or more whole multiples of the stride {stride}")
        if not self.stage.window and any(a < b for a, b in zip(self.patch, least, strict=True)):
            raise ValueError(f"patch must span two of the network's periods, {least}, or be tiled")
        for name in ("batch", "steps", "learning_rate"):
            if (value := getattr(self, name)) is not None and value <= 0:
                raise ValueError(f"{name} must be above 0, not {value}")
        for name in _SHARES:
            if not 0 <= (value := getattr(self, name) or 0) <= 1:
                raise ValueError(f"{name} must be from 0 to 1, not {value}")
        if self.seed < 0:
            raise ValueError(f"seed must be 0 or more, not {self.seed}")

    @property
    def stage(self) -> Stage:
        tiled = self.tiled or self.network.needs_tiles
        return Stage(self.network, self.recipe, self.patch if tiled else None)


def read_changes(path: Path | None) -> Changes:
    """The settings that a TOML or JSON plan file names."""
    if path is None:
        return {}
    try:
        text = path.read_text(encoding="utf-8-sig")
        changes = tomllib.loads(text) if path.suffix.lower() == ".toml" else json.loads(text)
    except (OSError, ValueError) as error:
        raise PHNetError(f"Cannot read the plan {path}: {error}.") from error
    if not isinstance(changes, dict) or not isinstance(changes.get("network", {}), dict):
        raise PHNetError(f"The plan {path} must be a table of settings, and so must its network.")
    names = ["preset", *(field.name for field in fields(Plan))]
    if unknown := [name for name in changes if name not in names]:  # before any scan is read
        raise PHNetError(f"{path} has no setting {unknown[0]!r}; a plan has {', '.join(names)}.")
    return changes


def used_plan(folder: Path) -> Plan | None:
    """That of the run in a folder, if one was begun there."""
    return changed(Plan, {}, read_changes(folder / USED)) if (folder / USED).exists() else None


def changed(kind: type[T], values: Changes, changes: object, where: str = "plan") -> T:
    """A `kind` from `values`, with the settings that `changes` names replaced."""
    try:
        return parse(kind, _merged(values, changes), where)
    except ValueError as error:
        raise PHNetError(f"Cannot use the plan: {error}.") from error


def _merged(old: Any, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {name: _merged(old.get(name), value) for name, value in new.items()}
    return new
