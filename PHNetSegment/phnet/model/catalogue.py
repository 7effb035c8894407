"""Finding model files and reading their descriptions, without torch."""

from __future__ import annotations

import json
import os
from pathlib import Path

from phnet.errors import PHNetError
from phnet.model.description import FORMAT_VERSION, Description
from phnet.resources import resource
from phnet.schema import parse

DEFAULT_MODEL = "abdomen"
METADATA_KEY = "phnet"


def bundled_models() -> dict[str, Path]:
    """The segmenters that ship with PHNetSegment, by name. Correctors lie in a subfolder."""
    return {path.stem: path for path in sorted(resource("Models").glob("*.safetensors"))}


def find_model(name_or_file: str | os.PathLike[str]) -> Path:
    """The file of a bundled model's name, or else the given file."""
    bundled = bundled_models()
    path = bundled.get(os.fspath(name_or_file), Path(name_or_file))
    if not path.is_file():
        raise PHNetError(f"{path} is no model file, nor a bundled model ({', '.join(bundled)}).")
    return path


def damaged(path: Path, cause: object) -> PHNetError:
    return PHNetError(f"{path} is damaged, or is no PHNetSegment model: {cause}.")


def read_description(path: Path) -> Description:
    """What a model file says of itself."""
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if METADATA_KEY not in metadata:
            raise ValueError("it has weights but no description")
        values = json.loads(metadata[METADATA_KEY])
        version = values.get("format_version") if isinstance(values, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise PHNetError(f"{path} has the newer format {version}. Update PHNetSegment.")
        return parse(Description, values, "model")
    except (OSError, SafetensorError, ValueError, RecursionError) as error:
        raise damaged(path, error) from error
