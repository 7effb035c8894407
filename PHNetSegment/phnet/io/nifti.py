"""NIfTI, through nibabel for the header and isal for fast gzip."""

from __future__ import annotations

import json
import logging
import math
import struct
from contextlib import suppress
from gzip import BadGzipFile
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError
from numpy.typing import NDArray

from phnet.errors import PHNetError
from phnet.io import reading
from phnet.io.export import Export
from phnet.io.limits import check_extent, check_size
from phnet.io.rescale import rescaled
from phnet.model.description import MAX_CHANNELS
from phnet.volume import Grid, Segmentation, Volume
from phnet.volume.grid import Matrix

logger = logging.getLogger(__name__)

_MM_PER_UNIT = {1: 1000.0, 3: 0.001}  # by NIfTI's codes for metres and microns
_READ_BYTES = 1 << 19


def read(path: Path) -> Volume:
    return _read(path, channels=False)[0]


def read_channels(path: Path) -> tuple[Volume, ...]:
    """A volume for each step along the fourth axis, which is where the Decathlon keeps channels."""
    with reading(path):
        return _read(path, channels=True)


def _read(path: Path, channels: bool) -> tuple[Volume, ...]:
    try:
        with _open(path, "rb") as file:
            header = _read_header(file, channels)
            ijk_to_ras = _ijk_to_ras(header)
            check_extent(Grid(header.get_data_shape()[2::-1], ijk_to_ras))
            slope, intercept = header.get_slope_inter()
            voxels = rescaled(_read_voxels(file, header), slope or 1, intercept or 0)
            return tuple(Volume(each, ijk_to_ras) for each in voxels)
    except EOFError as error:
        raise ValueError("it is cut short") from error
    except (isal_zlib.error, BadGzipFile) as error:  # type: ignore[misc]
        raise ValueError(f"it is damaged, or is no gzip file ({error})") from error
    except (HeaderDataError, WrapStructError, KeyError) as error:
        raise ValueError(f"it is damaged, or is no NIfTI file ({error})") from error


def read_names(path: Path) -> dict[int, str]:
    """The organs' names that `write_volume` left in a sound file, by label."""
    with _open(path, "rb") as file:
        header = _read_header(file)
        file.seek(header.single_vox_offset)
        rest = file.read(min(max(header.get_data_offset() - header.single_vox_offset, 0), 1 << 20))
    while len(rest) > 8:
        (size,) = struct.unpack(f"{header.endianness}I", rest[:4])
        with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):  # another's
            labels = json.loads(rest[8:size].rstrip(b"\0"))["labels"]
            return {label: name for name, label in labels.items() if type(label) is int}
        rest = rest[max(size, 16) :]
    return {}


def write(export: Export, path: Path) -> None:
    if len(export.layers) > 1:
        raise PHNetError(
            "Some segments overlap, which one label map cannot hold. Choose another format."
        )
    write_volume(export.layers[0], path)


def write_volume(volume: Volume, path: Path) -> None:
    """A segmentation's organs go into a comment extension, as JSON: {"labels": {"liver": 5}}."""
    image = nibabel.Nifti1Image(volume.voxels.T, volume.ijk_to_ras)
    image.set_sform(volume.ijk_to_ras, "scanner")
    if _is_orthogonal(volume.ijk_to_ras):
        image.set_qform(volume.ijk_to_ras, "scanner")
    else:  # a qform cannot hold a shear, and Slicer would silently prefer one that lacks it
        logger.warning(
            "Slicer opens no NIfTI file on this scan's sheared grid. It opens .seg.nrrd."
        )
    image.header.set_xyzt_units("mm")
    if isinstance(volume, Segmentation):
        names = json.dumps({"labels": {organ.name: organ.label for organ in volume.organs}})
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", names.encode()))
    with _open(path, "wb") as file:
        image.to_stream(file)


def _open(path: Path, mode: str) -> Any:
    return igzip.open(path, mode, 1) if path.suffix.lower() == ".gz" else path.open(mode)


def _read_header(file: IO[bytes], channels: bool = False) -> nibabel.Nifti1Header:
    start = file.read(nibabel.Nifti2Header.sizeof_hdr)
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        if kind.may_contain_header(start):
            header = kind(start[: kind.sizeof_hdr], check=False)
            dtype, size = header.get_data_dtype(), header.get_data_shape()
            count = math.prod(size[3:])
            if channels and 1 < count <= MAX_CHANNELS:
                size = size[:3]
            check_size(size, len(dtype.names or "v"), count * dtype.itemsize)
            return header
    raise ValueError("it is no NIfTI file")


def _read_voxels(file: Any, header: nibabel.Nifti1Header) -> NDArray[Any]:
    """Read in pieces, and on to the end, where gzip checks its sum.

    Most of a mask is zeros, and memory that is never written to costs nothing.
    """
    size = header.get_data_shape()
    voxels = np.zeros((math.prod(size[3:]), *size[2::-1]), header.get_data_dtype())
    file.seek(max(header.get_data_offset(), header.single_vox_offset))
    stored = voxels.reshape(-1).view(np.uint8)
    for piece in np.array_split(stored, math.ceil(stored.size / _READ_BYTES)):
        data = np.frombuffer(file.read(piece.size), np.uint8)
        if data.size != piece.size:
            raise EOFError
        if data.max():
            piece[:] = data
    file.read(1)
    return voxels.astype(voxels.dtype.newbyteorder("="), copy=False)


def _ijk_to_ras(header: nibabel.Nifti1Header) -> Matrix:
    """Choose between the sform and the qform as Slicer does."""
    sform_code, qform_code = header["sform_code"], header["qform_code"]
    if sform_code <= 0 and qform_code <= 0:
        raise ValueError("it has neither a qform nor an sform, so left and right are unknown")
    matrix: Matrix = header.get_sform()
    if qform_code > 0 and not (sform_code == 1 and _is_orthogonal(matrix)):
        header["pixdim"][0] = -1 if header["pixdim"][0] < 0 else 1  # many writers leave it 0
        matrix = header.get_qform()
    elif _is_orthogonal(matrix) and (pixdim := header["pixdim"][1:4]).min() > 0:
        matrix[:3, :3] *= pixdim / np.linalg.norm(matrix[:3, :3], axis=0)  # Slicer trusts pixdim
    matrix[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & 7, 1)
    return matrix


def _is_orthogonal(matrix: Matrix) -> bool:
    lengths = np.linalg.norm(matrix[:3, :3], axis=0)
    products = matrix[:3, :3].T @ matrix[:3, :3] - np.diag(lengths**2)
    return bool((np.abs(products) < 1e-4 * np.outer(lengths, lengths)).all())
