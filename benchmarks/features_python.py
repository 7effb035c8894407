"""The features through Python, for `features.py`, whose FOLDER holds the scan and the models.

It leaves there the scan's other formats and a data set, for the other interfaces.
"""

import importlib
import shutil
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
import torch

import phnet
from as_dicom import write_series
from costs import cost_of, random_models_in, report
from floors import cost_and_flop_seconds, least_seconds
from phnet.io import WRITERS, write_volume
from phnet.model.catalogue import find_model
from phnet.naming import find_organ
from phnet.volume import Segmentation, Volume
from phnet.volume.labels import mask_of
from phnet_train.data.check import check
from phnet_train.data.dataset import open_dataset
from phnet_train.data.prepared import TrainingScan, write_prepared
from phnet_train.learner import Learner
from phnet_train.patches import Patches
from phnet_train.plan import Plan
from phnet_train.workplace import working_in
from random_models import WINDOW
from surface_metrics import shifted, time_metrics

Work = Callable[[], object]


def beside_a_peer(feature: str, work: Work, peer: str, its_work: Work) -> None:
    report(feature, cost_of(work), peer, cost_of(its_work).seconds)


def beside_a_floor(feature: str, work: Work, floor: str, least_work: Work) -> None:
    report(feature, cost_of(work), floor, least_seconds(least_work))


def beside_its_flops(feature: str, work: Work, passes: int = 1) -> None:
    cost, seconds = cost_and_flop_seconds(work)
    report(feature, cost, "its FLOPs", passes * seconds)


def time_readers(folder: Path) -> None:
    image = sitk.ReadImage(folder / "scan.nii.gz")
    for ending in ("nii", "nrrd", "mha"):
        sitk.WriteImage(image, folder / f"scan.{ending}")
    del image
    write_series(phnet.read_volume(folder / "scan.nii"), folder / "dicom")
    for ending in ("nii.gz", "nii", "nrrd", "mha"):
        path = folder / f"scan.{ending}"
        read = partial(phnet.read_volume, path)
        if ending == "nii.gz":
            beside_a_peer("Read nii.gz", read, "SimpleITK", partial(sitk.ReadImage, path))
        else:
            beside_a_floor(f"Read {ending}", read, "its bytes", path.read_bytes)

    def by_itk() -> object:
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder / "dicom")))

    beside_a_peer("Read DICOM", partial(phnet.read_volume, folder / "dicom"), "SimpleITK", by_itk)


def time_networks(scan: Volume, folder: Path) -> None:
    abdomen = phnet.load_model()
    files = random_models_in(folder.parent)
    beside_a_floor("Load a model", phnet.load_model, "its bytes", find_model("abdomen").read_bytes)
    for name, model in {
        "abdomen": abdomen,
        "headneck": phnet.load_model("headneck"),
        "an ensemble of two": [abdomen, abdomen],
        **{name: phnet.load_model(file) for name, file in files.items()},
    }.items():
        beside_its_flops(f"Segment: {name}", partial(phnet.segment, scan, model))  # type: ignore[arg-type]
    beside_its_flops(
        "Segment with doubt", lambda: phnet.segment_with_doubt(scan, abdomen)[1].on(scan.grid)
    )


def time_writers(scan: Volume, result: Segmentation, folder: Path) -> None:
    def by_nibabel(path: Path, volume: Volume = result) -> None:
        nibabel.Nifti1Image(volume.voxels.T, volume.ijk_to_ras).to_filename(path)

    def by_itk(path: Path) -> None:
        sitk.WriteImage(sitk.GetImageFromArray(result.voxels), path, True)

    for format in WRITERS:
        path, theirs = folder / f"result.{format}", folder / f"theirs.{format}"
        write = partial(
            phnet.write_segmentation, result, path, format=format, scan=scan, overwrite=True
        )
        if format.startswith("nii"):
            beside_a_peer(f"Write {format}", write, "nibabel", partial(by_nibabel, theirs))
        elif format == "seg.nrrd":
            beside_a_peer(f"Write {format}", write, "SimpleITK", partial(by_itk, theirs))
        else:
            beside_a_floor(f"Write {format}", write, "a copy of the labels", result.voxels.copy)
    save = partial(write_volume, scan, folder / "copy.nii.gz", overwrite=True)
    beside_a_peer(
        "Write a scan", save, "nibabel", partial(by_nibabel, folder / "copy.nii.gz", scan)
    )
    path = folder / "result.seg.nrrd"
    read = partial(phnet.read_layers, path)
    beside_a_peer("Read seg.nrrd", read, "SimpleITK", partial(sitk.ReadImage, path))


def time_review(scan: Volume, result: Segmentation, folder: Path) -> None:
    preview = partial(phnet.write_preview, scan, result, folder / "a.png", overwrite=True)
    floor = "a copy of the labels", result.voxels.copy
    beside_a_floor("Measure", partial(phnet.measure, scan, result), *floor)
    beside_a_floor("Preview", preview, *floor)
    liver = mask_of(result, [find_organ(result.organs, "liver").label])
    assert liver
    middle = len(liver.voxels) // 2
    outermost = middle, *np.argwhere(liver.voxels[middle])[0], 1
    ras = (liver.grid.index_to_ras @ outermost)[:3].tolist()
    (folder / "click.txt").write_text(",".join(map(str, ras)))
    beside_its_flops("Click", partial(phnet.correct, scan, result, "liver", remove=[ras]))


def write_data_set(scan: Volume, result: Segmentation, folder: Path) -> None:
    """Two patients, who differ in one voxel; and a result for each, to be scored."""
    cases, reference = folder / "cases", shifted(result)
    by_name = enumerate(sorted(result.organs, key=lambda organ: organ.name), 1)
    renumbered = result.relabelled({organ.label: replace(organ, label=n) for n, organ in by_name})
    for case in ("first", "second"):
        scan.upright().voxels[0, 0, 0] += 1
        write_volume(scan, cases / case / "ct.nii.gz")
        phnet.write_segmentation(reference, cases / case / "segmentations", format="organs")
        write_volume(renumbered, folder / "masks" / f"{case}.nii.gz")


def time_training(folder: Path) -> None:
    dataset, abdomen = open_dataset(folder / "cases"), phnet.load_model()

    def check_afresh() -> None:
        with working_in(folder / "checked" / "run") as cache:
            check(dataset, cache)
        shutil.rmtree(folder / "checked")

    beside_a_floor(
        "Check a set of two cases",
        check_afresh,
        "reading its files",
        lambda: [phnet.read_volume(path).grid for path in (folder / "cases").rglob("*.nii.gz")],
    )
    plan, cpu = Plan(abdomen.stage.recipe, abdomen.stage.network, WINDOW), torch.device("cpu")
    write_prepared(dataset.read(dataset.cases("Tr")[0]), plan.recipe, folder / "prepared")
    classes = len(abdomen.description.organs) + 1
    patches = Patches([TrainingScan.at(folder / "prepared")], classes, plan, cpu)
    learner = Learner(abdomen.description, plan, cpu)
    learner.learn(patches.draw(0), 0, 0)
    beside_its_flops("Train: a step", lambda: learner.learn(patches.draw(0), 1, 0), passes=3)


def main(folder: Path) -> None:
    for module in ("io.dicom.read", "io.dicom.seg", "io.dicom.rtstruct", "pictures.preview"):
        importlib.import_module(f"phnet.{module}")  # the commands' rows count the imports
    time_readers(folder)
    scan = phnet.read_volume(folder / "dicom")
    time_networks(scan, folder)
    result = phnet.segment(scan, phnet.load_model())
    time_writers(scan, result, folder)
    time_review(scan, result, folder)
    time_metrics(result)
    write_data_set(scan, result, folder)
    del scan, result
    time_training(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
