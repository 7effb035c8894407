"""Named organs from a CT, in seconds. Research software; no medical device.

    result = phnet.segment(phnet.read_volume("ct.nii.gz"), phnet.load_model("abdomen"))

Each name is imported when it is first used, so `import phnet` loads no torch.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from phnet.correction.organ import correct as correct
    from phnet.errors import PHNetError as PHNetError
    from phnet.inference.pipeline import segment as segment
    from phnet.inference.pipeline import segment_with_doubt as segment_with_doubt
    from phnet.io import read_layers as read_layers
    from phnet.io import read_volume as read_volume
    from phnet.io import write_segmentation as write_segmentation
    from phnet.measurement import measure as measure
    from phnet.model.file import Model as Model
    from phnet.model.file import load_model as load_model
    from phnet.organs import Organ as Organ
    from phnet.pictures.preview import write_preview as write_preview
    from phnet.volume import Segmentation as Segmentation
    from phnet.volume import Volume as Volume

__version__ = "0.3.1"

_HOMES = {
    "Model": "model.file",
    "Organ": "organs",
    "PHNetError": "errors",
    "Segmentation": "volume",
    "Volume": "volume",
    "correct": "correction.organ",
    "load_model": "model.file",
    "measure": "measurement",
    "read_layers": "io",
    "read_volume": "io",
    "segment": "inference.pipeline",
    "segment_with_doubt": "inference.pipeline",
    "write_preview": "pictures.preview",
    "write_segmentation": "io",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'phnet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"phnet.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
