"""Decoding a file's pixels. This module is also pydicom's plug-in for JPEG, through imagecodecs.

GDCM, which pydicom would prefer if it is installed, ends the whole process on some damaged files.
"""

from __future__ import annotations

from typing import Any

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import DecodeRunner, get_decoder
from pydicom.pixels.utils import pixel_array

DECODER_DEPENDENCIES = dict.fromkeys(uid.JPEGTransferSyntaxes, ("imagecodecs",))
_PLUG_INS = (
    dict.fromkeys(uid.JPEGTransferSyntaxes, "phnet")
    | dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls")
    | dict.fromkeys((uid.JPEG2000, uid.JPEG2000Lossless), "pillow")
    | {uid.RLELossless: "pydicom"}
)


def stored_values(dataset: Dataset) -> NDArray[Any]:
    syntax = dataset.file_meta.setdefault("TransferSyntaxUID", uid.ImplicitVRLittleEndian).value
    return pixel_array(dataset, decoding_plugin=_PLUG_INS.get(syntax, ""))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(data: bytes, runner: DecodeRunner) -> bytearray:
    values = imagecodecs.jpeg_decode(data)
    return bytearray(values.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for _syntax in DECODER_DEPENDENCIES:
    get_decoder(_syntax).add_plugin("phnet", (__name__, "decode_frame"))
