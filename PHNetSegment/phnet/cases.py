"""A folder of training cases, which `train.py` reads as it is.

    groups.csv                                  the columns case and group
    dataset.json                                channel_names, unless they are just CT or MR
    case_0123456789/ct.nii.gz                   or mr.nii.gz; then channel_1.nii.gz and so on
    case_0123456789/segmentations/liver.nii.gz  0 and 1. An empty mask says that it is absent.

Only voxels, their geometry and organs' names are written.
"""

from __future__ import annotations

import csv
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phnet.errors import PHNetError
from phnet.files import writing
from phnet.inference.suitability import require_hounsfield_units
from phnet.io import nifti, organ_files, read_volume
from phnet.io.export import Export
from phnet.organs import name_key
from phnet.tables import read_columns
from phnet.volume import Segmentation, Volume

_ENDING = ".nii.gz"


@dataclass(frozen=True)
class SavedCase:
    name: str
    organs: list[str]  # all that the case holds now
    updated: bool


def save_case(
    folder: Path,
    scan: Volume,
    layers: Sequence[Segmentation],
    channels: Sequence[Volume] = (),
    group: str | None = None,
    kinds: Sequence[str] = (),
    replaced: Iterable[str] = (),
) -> SavedCase:
    """Add a scan with its organs, or update its case: organs saved earlier and not now are kept,
    but for those that are `replaced`, which the user has since renamed or taken back.

    The cases of one `group` stay on one side of a split. It is written as it is, so it must not
    name the patient. Without one, a case keeps the group that it has, or is one of its own.
    `kinds` is a model's names for the scan and the channels.
    """
    if (folder / "imagesTr").exists():
        raise PHNetError(f"{folder} is a data set of another layout. Choose another folder.")
    modality = _modality(scan)
    if not channels and (modality == "ct" or list(kinds) in ([], ["CT"], ["MRI"])):
        kinds = [modality.upper()]
    _declare(folder / "dataset.json", list(kinds))
    name = f"case_{hashlib.sha256(np.ascontiguousarray(scan.voxels).data).hexdigest()[:10]}"
    case, groups = folder / name, _read_groups(folder / "groups.csv")
    updated = case.is_dir()
    with writing(case) as draft:
        draft.mkdir()
        organ_files.write(Export(tuple(layers)), draft / "segmentations")
        nifti.write_volume(scan, draft / f"{modality}{_ENDING}")
        for n, channel in enumerate(channels, 1):
            nifti.write_volume(channel, draft / f"channel_{n}{_ENDING}")
        new = {
            name_key(organ) for organ in (*_organs_in(draft), *map(organ_files.file_stem, replaced))
        }
        for organ in _organs_in(case):
            if name_key(organ) not in new:  # the voxels are the same, but the scan may have moved
                file = Path("segmentations", organ + _ENDING)
                nifti.write_volume(
                    Volume(read_volume(case / file).voxels, scan.ijk_to_ras), draft / file
                )
        groups[name] = group or groups.get(name, name)
        _write_groups(folder / "groups.csv", groups)  # first, so that no case is ever without one
        if updated:
            case.rename(draft.with_name("replaced"))  # and is removed with the draft's folder
    return SavedCase(name, _organs_in(case), updated)


def _modality(scan: Volume) -> str:
    try:
        require_hounsfield_units(scan)
    except PHNetError:
        return "mr"
    return "ct"


def _declare(path: Path, kinds: list[str]) -> None:
    """Name the channels that the trainer could not guess. One folder holds one kind of case."""
    try:
        names = json.loads(path.read_bytes()).get("channel_names", {}) if path.exists() else {}
        declared = [str(name).upper() for name in names.values()]
    except (OSError, ValueError, AttributeError) as error:
        raise PHNetError(f"Cannot read {path}: {error}.") from error
    if not declared:
        declared = sorted({p.name[:2].upper() for p in path.parent.glob(f"*/[cm][tr]{_ENDING}")})
    if declared and declared != [kind.upper() for kind in kinds]:
        raise PHNetError(
            f"The cases in {path.parent} are {'+'.join(declared)}, and this one is "
            f"{'+'.join(kinds)}. Choose another folder."
        )
    if kinds not in ([], ["CT"], ["MR"]) and not path.exists():
        with writing(path) as draft:
            draft.write_text(json.dumps({"channel_names": dict(enumerate(kinds))}))


def _organs_in(case: Path) -> list[str]:
    return sorted(p.name.removesuffix(_ENDING) for p in case.glob(f"segmentations/[!.]*{_ENDING}"))


def _read_groups(path: Path) -> dict[str, str]:
    return {row[0]: row[1] for row in read_columns(path, "case", "group")} if path.exists() else {}


def _write_groups(path: Path, groups: dict[str, str]) -> None:
    with writing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("case", "group"), *groups.items()])
