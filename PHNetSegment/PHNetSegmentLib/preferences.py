"""What is kept for the user from one scene to the next."""

from __future__ import annotations

import json
import secrets
from pathlib import Path

import qt

_MODEL_FILES = "PHNetSegment/ModelFiles"
_CASES = "PHNetSegment/CasesFolder"
_SALT = "PHNetSegment/PatientSalt"


def models_folder() -> Path:
    """For fine-tuned models. It lies beside Slicer's settings, so it outlasts an update."""
    return Path(qt.QSettings().fileName()).parent / "PHNetSegment" / "Models"


def own_models() -> list[Path]:
    """The files that the user has chosen, and then the fine-tuned ones."""
    paths = [*_chosen_models(), *sorted(models_folder().glob("*.safetensors"))]
    return [path for path in dict.fromkeys(paths) if path.is_file()]


def remember_model(path: Path) -> None:
    paths = sorted({str(one) for one in (*_chosen_models(), path)})
    qt.QSettings().setValue(_MODEL_FILES, json.dumps(paths))


def cases_folder() -> Path | None:
    name = qt.QSettings().value(_CASES, "")
    return Path(name) if name else None


def remember_cases_folder(path: Path) -> None:
    qt.QSettings().setValue(_CASES, str(path))


def salt() -> bytes:
    """The user's secret for hashing patients' IDs, made on first use."""
    settings = qt.QSettings()
    if not settings.value(_SALT, ""):
        settings.setValue(_SALT, secrets.token_hex(16))
        settings.sync()
    return str(settings.value(_SALT, "")).encode()


def _chosen_models() -> list[Path]:
    return [Path(name) for name in json.loads(qt.QSettings().value(_MODEL_FILES, "[]"))]
