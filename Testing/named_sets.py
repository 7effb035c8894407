"""Small data sets whose masks carry their organs' names."""

import numpy as np
import SimpleITK

from phantoms import ball, phantom, save_nifti
from phnet import Volume
from phnet.volume import LPS_TO_RAS, box_around


def small_scan(n):
    return phantom((40, 32, 24), (3 + n / 10, 3 + n / 10, 3))


def both_balls(scan):
    return {name: ball(scan, name) for name in ("liver", "kidney_left")}


def write_case_folder(folder, scan, masks):
    save_nifti(scan, folder / "ct.nii.gz")
    (folder / "segmentations").mkdir()
    for name, mask in masks.items():
        volume = Volume(mask.astype(np.uint8), scan.ijk_to_ras)
        save_nifti(volume, folder / "segmentations" / f"{name}.nii.gz")


def write_case_folders(folder, count=3):
    for n in range(count):
        write_case_folder(folder / f"s{n}", scan := small_scan(n), both_balls(scan))
    return folder


def write_nrrd(volume, path, layers=None, fields=()):
    """By SimpleITK, and not by our writer."""
    several = layers is not None and len(layers) > 1
    voxels = np.stack(layers, -1) if several else volume.voxels
    image, matrix = SimpleITK.GetImageFromArray(voxels, several), LPS_TO_RAS @ volume.ijk_to_ras
    spacing = np.linalg.norm(matrix[:3, :3], axis=0)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((matrix[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(matrix[:3, 3].tolist())
    for key, value in fields:
        image.SetMetaData(key, str(value))
    path.parent.mkdir(parents=True, exist_ok=True)
    SimpleITK.WriteImage(image, path, True)


def write_segments(path, scan, segments, first_value=1):
    """As Slicer saves them: cropped, and with another layer only for one that overlaps."""
    layers, fields = [], []
    for n, (name, mask) in enumerate(segments):
        free = next((i for i, layer in enumerate(layers) if not layer[mask].any()), len(layers))
        layers += [np.zeros(mask.shape, np.uint8)] * (free == len(layers))
        layers[free][mask] = first_value + n
        own = {"ID": f"id{n}", "Name": name, "LabelValue": first_value + n, "Layer": free}
        fields += [(f"Segment{n}_{key}", value) for key, value in own.items()]
    box = box_around(np.any(layers, axis=0)) or (slice(2),) * 3
    cropped = Volume(layers[0], scan.ijk_to_ras).cropped(box)
    write_nrrd(cropped, path, [layer[box] for layer in layers], fields)


def write_slicer_case(folder, name, scan, segments, first_value=1):
    write_nrrd(scan, folder / f"{name}.nrrd")
    write_segments(folder / f"{name}.seg.nrrd", scan, segments, first_value)
