"""Scans whose right answer is known from arithmetic, and a model that is set by hand to give it."""

import itertools
import json

import nibabel
import numpy as np
import torch

from phnet.model.description import Description, Recipe, Stage
from phnet.model.file import Model
from phnet.networks.settings import EPTNetSettings, PHNetSettings
from phnet.organs import organ_named
from phnet.volume import Volume

ORGANS = (organ_named("liver", 5), organ_named("kidney_left", 200))
# A ball's centre in RAS and its radius, in mm; and its HU, inside a body of 0 HU.
BALLS = {"liver": ((24, 6, 8), 18, 200), "kidney_left": ((-26, -8, -10), 12, -200)}
TINY = PHNetSettings(widths=(4, 4, 4), blocks=(0, 1, 1), segment_lengths=(2,))
AXIS_ORDERS = list(itertools.product(itertools.permutations(range(3)), np.ndindex(2, 2, 2)))


def ras_of_voxels(volume):
    k, j, i = np.indices(volume.voxels.shape)
    return nibabel.affines.apply_affine(volume.ijk_to_ras, np.stack([i, j, k], axis=-1))


def ball(volume, name):
    centre, radius, _ = BALLS[name]
    return np.linalg.norm(ras_of_voxels(volume) - centre, axis=-1) < radius


def phantom(size_ijk=(100, 84, 40), spacing_ijk=(1.2, 1.2, 2.0), axes=None):
    """A body with two balls. `axes` has the directions of i, j and k as its columns."""
    matrix = np.eye(4)
    matrix[:3, :3] = (np.diag([-1, -1, 1]) if axes is None else axes) * np.array(spacing_ijk)
    matrix[:3, 3] = -matrix[:3, :3] @ (np.array(size_ijk) - 1) / 2
    scan = Volume(np.full(size_ijk[::-1], -1000, np.int16), matrix)
    scan.voxels[np.linalg.norm(ras_of_voxels(scan)[..., :2] / (54, 42), axis=-1) < 1] = 0
    for name, (_, _, hu) in BALLS.items():
        scan.voxels[ball(scan, name)] = hu
    return scan


def stored_as(scan, order, flips):
    """The same scan in another axis order, by nibabel's arithmetic and not ours."""
    image = nibabel.Nifti1Image(scan.voxels.T, scan.ijk_to_ras)
    image = image.as_reoriented(np.column_stack([order, 1 - 2 * np.array(flips)]))
    return Volume(np.ascontiguousarray(np.asarray(image.dataobj).T), image.affine)


def in_ras_order(volume):
    image = nibabel.Nifti1Image(volume.voxels.T, volume.ijk_to_ras)
    return np.asarray(nibabel.as_closest_canonical(image).dataobj)


def save_nifti(volume, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(volume.voxels.T, volume.ijk_to_ras), path)
    return path


def dice(a, b):
    return 2 * (a & b).sum() / (a.sum() + b.sum())


def threshold_model(organs=ORGANS):
    """A real PHNet that calls what is above 100 HU liver, and -300 to -100 HU kidney.

    The rim between body and air passes through the kidney's range, so a voxel with air anywhere
    beside it counts against the kidney.
    """
    recipe = Recipe((3, 2, 2), (-1000, 1000))
    model = Model.untrained(Description(("CT",), (Stage(TINY, recipe),), organs))
    network = model.network.eval().requires_grad_(False)
    entry, refine = network.encoder[0][0], network.decoder[-1].refine[0]
    for weight in (entry.conv.weight, refine.conv.weight, network.decoder[-1].enlarge.weight):
        weight.zero_()
    entry.conv.weight[:3, 0, 1, 1, 1] = torch.tensor([1.0, -1, -1])
    entry.norm.bias[:3] = torch.tensor([-0.5, 0.5, 0.375])  # above 0 HU, below it, below -250
    refine.conv.weight[0, 0, 1, 1, 1] = refine.conv.weight[1, 1, 1, 1, 1] = 1
    refine.conv.weight[2, 2, 1] = 1
    network.head.weight.zero_()
    network.head.weight[1:, :3, 0, 0, 0] = torch.tensor([[100.0, 0, 0], [0, 100, -1000]])
    network.head.bias[:] = torch.tensor([0, -5, -5])
    return model


def write_dataset(folder, training=3, held_out=1):
    """Phantoms in nnU-Net's raw layout, each at another spacing."""
    for n in range(training + held_out):
        part = "Tr" if n < training else "Ts"
        scan = phantom((40, 32, 24), (3 + n / 10, 3 + n / 10, 3))
        labels = sum(organ.label * ball(scan, organ.name) for organ in ORGANS).astype(np.uint8)
        save_nifti(scan, folder / f"images{part}" / f"case_{n}_0000.nii.gz")
        save_nifti(Volume(labels, scan.ijk_to_ras), folder / f"labels{part}" / f"case_{n}.nii.gz")
    labels = {"background": 0} | {organ.name: organ.label for organ in ORGANS}
    description = {"channel_names": {"0": "CT"}, "labels": labels, "file_ending": ".nii.gz"}
    (folder / "dataset.json").write_text(json.dumps(description))
    return folder


def reach(module, x, voxel):
    """The voxels of a (d, h, w, c) input that one output voxel depends on."""
    x = x[None].clone().requires_grad_()
    module(x)[0][voxel].square().sum().backward()
    return {tuple(index) for index in np.argwhere(x.grad[0].abs().sum(-1).numpy())}


def untrained_eptnet():
    torch.manual_seed(0)
    settings = EPTNetSettings(widths=(8, 8, 8), dpt_layers=1)
    stage = Stage(settings, Recipe((3, 2, 2), (-1000, 1000)), (24, 40, 40))
    return Model.untrained(Description(("CT",), (stage,), ORGANS))
