"""The packages that the worker needs and Slicer lacks."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import slicer
from packaging.version import Version

from phnet.errors import PHNetError

# Only the worker looks here. So it can have a newer pydicom, and Slicer keeps its own.
OWN_PACKAGES = Path(sysconfig.get_path("purelib"), "PHNetSegment-worker")

Needs = Mapping[str, str]  # the oldest version of each that will do
TO_SEGMENT: Needs = {"torch": "2.2", "safetensors": "0.4.3", "einops": "0.8"}
_NIFTI: Needs = {"nibabel": "5.2", "isal": "1.6"}
TO_EXPORT: Mapping[str, Needs] = {
    "seg.nrrd": {},
    "nii.gz": _NIFTI,
    "organs": _NIFTI,
    "seg.dcm": {"pydicom": "3", "highdicom": "0.26"},
    "rtstruct.dcm": {"pydicom": "3", "contourpy": "1.2"},
}


def missing_packages(needs: Needs = TO_SEGMENT) -> list[str]:
    """Looks without importing: torch stays out of Slicer's own process."""
    importlib.invalidate_caches()

    def is_there(name: str) -> bool:
        found = importlib.metadata.distributions(name=name, path=[str(OWN_PACKAGES), *sys.path])
        return any(Version(one.version) >= Version(needs[name]) for one in found)

    return [name for name in needs if not is_there(name)]


def install_with_consent(needs: Needs = TO_SEGMENT) -> bool:
    """Ask, then install what is missing. Returns whether all is there now."""
    missing = missing_packages(needs)
    if not missing:
        return True
    if "torch" in missing and importlib.util.find_spec("PyTorchUtils") is None:
        raise PHNetError("Install the PyTorch extension in the Extensions Manager, then restart.")
    question = f"PHNetSegment needs {', '.join(missing)}. Download and install now?"
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    for name in missing:
        if name == "torch":
            importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch()
            continue
        # Slicer has no safetensors, and the panel itself reads models' descriptions with it.
        place = [] if name == "safetensors" else ["--upgrade", "--target", str(OWN_PACKAGES)]
        slicer.util.pip_install(["--no-deps", *place, f"{name}>={needs[name]}"])
    if still := missing_packages(needs):
        raise PHNetError(f"{', '.join(still)} could not be installed. See Slicer's Python console.")
    return True
