"""The packages that the worker needs and Slicer lacks."""

from __future__ import annotations

import importlib
import importlib.util

import slicer

from phnet.errors import PHNetError

_PACKAGES = ("torch", "safetensors", "einops")


def missing_packages() -> list[str]:
    """Looks without importing: torch stays out of Slicer's own process."""
    importlib.invalidate_caches()
    return [name for name in _PACKAGES if importlib.util.find_spec(name) is None]


def install_with_consent() -> bool:
    """Ask, then install what is missing. Returns whether all is there now."""
    missing = missing_packages()
    if not missing:
        return True
    if "torch" in missing and importlib.util.find_spec("PyTorchUtils") is None:
        raise PHNetError("Install the PyTorch extension in the Extensions Manager, then restart.")
    question = f"PHNetSegment needs {', '.join(missing)}. Download and install now?"
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    if "torch" in missing:
        importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch()
    if others := [name for name in missing if name != "torch"]:
        slicer.util.pip_install(["--no-deps", *others])  # so that Slicer's own packages stay
    return not missing_packages()
