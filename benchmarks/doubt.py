"""Whether a model's doubt points at its errors, on a data set in nnU-Net's layout.

The boundary band is every voxel that has two of the reference's labels within 2 mm along each axis,
or within one voxel where that is more. So it does not depend on the model. An error is a voxel
whose label differs from the reference's. A real error lies outside the band, and so is no matter of
where an edge was drawn.

Exits with 1 if the tenth of the band that the model doubts most has under 20% of the band's errors.
Doubt that says nothing gets 10%.
"""

import argparse
import json
import sys
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree

import phnet
from costs import verdict
from phnet.inference.doubt import Doubt
from phnet.naming import find_organ
from phnet.volume import Segmentation, Volume, box_around

BAND_MM, NEAR_MM, PLACES, LEAST_SURE, TARGET = 2, 5, 5, 0.1, 0.2


@dataclass(frozen=True)
class Tally:
    errors: float  # in the band
    by_doubt: float  # of those, in its least sure tenth
    by_edge: float  # and in the tenth that lies on the result's own edges, for comparison
    places: float
    near_error: float
    near_real_error: float
    by_chance: float  # as many places, anywhere on the result's edges


def band_of(labels: NDArray[np.uint8], reach: NDArray[np.int_]) -> NDArray[np.bool_]:
    size = 2 * reach + 1
    return ndimage.maximum_filter(labels, size) != ndimage.minimum_filter(labels, size)


def errors_in_least_sure(doubt: NDArray[Any], wrong: NDArray[np.bool_]) -> float:
    """Voxels of equal doubt share the last seats evenly."""
    voxels, errors = (np.bincount(doubt, w, 256)[::-1].cumsum() for w in (None, wrong))
    return float(np.interp(LEAST_SURE * doubt.size, [0, *voxels], [0, *errors]))


def tally(result: Segmentation, doubt: Doubt, reference: Segmentation) -> Tally:
    reach = np.maximum(BAND_MM // result.grid.spacing_mm, 1).astype(int)
    box = box_around(result.voxels | reference.voxels, margin=int(reach.max()))
    if box is None:
        return Tally(0, 0, 0, 0, 0, 0, 0)
    ours, theirs = result.cropped(box), reference.cropped(box)
    band, wrong = band_of(theirs.voxels, reach), ours.voxels != theirs.voxels
    edge = band_of(ours.voxels, np.ones(3, int))

    def ras_of(mask: NDArray[np.bool_]) -> NDArray[np.float64]:
        matrix = ours.grid.index_to_ras
        return np.argwhere(mask) @ matrix[:3, :3].T + matrix[:3, 3]

    def near(mask: NDArray[np.bool_], points: NDArray[np.float64]) -> NDArray[np.bool_]:
        return KDTree(ras_of(mask), balanced_tree=False).query(points)[0] <= NEAR_MM

    places = np.reshape([place.ras for place in doubt.places[:PLACES]], (-1, 3))
    anywhere = np.random.default_rng(0).permutation(ras_of(edge))[:2000]
    return Tally(
        float(np.count_nonzero(wrong & band)),
        errors_in_least_sure(doubt.on(ours.grid).voxels[band], wrong[band]),
        errors_in_least_sure(edge[band], wrong[band]),
        len(places),
        near(wrong, places).sum(),
        near(wrong & ~band, places).sum(),
        near(wrong & ~band, anywhere).sum() / max(len(anywhere), 1) * len(places),
    )


def read_reference(path: Path, labels: dict[str, int], result: Segmentation) -> Segmentation:
    organs = {label: find_organ(result.organs, name) for name, label in labels.items() if label}
    return phnet.read_layers(path)[0].relabelled(organs).on(result.grid)


def row(name: str, t: Tally) -> str:
    shares = " | ".join(f"{n / max(t.errors, 1):.1%}" for n in (t.by_doubt, t.by_edge))
    hits = f"{t.near_error:.0f} | {t.near_real_error:.0f} | {t.by_chance:.1f}"
    return f"| {name} | {shares} | {t.places:.0f} | {hits} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="with imagesTs, labelsTs and dataset.json")
    parser.add_argument("--model", default="abdomen")
    arguments = parser.parse_args()
    model, folder = phnet.load_model(arguments.model), arguments.dataset
    about = json.loads((folder / "dataset.json").read_bytes())
    ending, tallies = about["file_ending"], []
    print(
        "| Scan | Band's errors in the least sure tenth | In a tenth on the edges | Places "
        f"| Within {NEAR_MM} mm of an error | Of a real error | By chance |\n" + "| --- " * 7 + "|"
    )
    for path in sorted((folder / "labelsTs").glob(f"[!.]*{ending}")):
        case = path.name.removesuffix(ending)
        files = sorted((folder / "imagesTs").glob(f"{case}_[0-9][0-9][0-9][0-9]{ending}"))
        volumes: list[Volume] = [phnet.read_volume(file) for file in files]
        result, doubt = phnet.segment_with_doubt(volumes[0], model, channels=volumes[1:])
        tallies.append(tally(result, doubt, read_reference(path, about["labels"], result)))
        print(row(case, tallies[-1]), flush=True)
    if not tallies:
        parser.error(f"{folder / 'labelsTs'} holds no masks")
    total = Tally(*np.sum([astuple(each) for each in tallies], axis=0))
    print(row("all", total))
    met = total.errors > 0 and total.by_doubt >= TARGET * total.errors
    return verdict({f"the least sure tenth holds {TARGET:.0%} of the band's errors": met})


if __name__ == "__main__":
    sys.exit(main())
