"""The packages that the worker needs and Slicer lacks."""

from __future__ import annotations

import importlib
import importlib.metadata
import importlib.util
import sys
import sysconfig
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import CalledProcessError

import slicer
from packaging.version import Version

from phnet.errors import PHNetError

# Only the worker looks here. So it can have a newer pydicom, and Slicer keeps its own.
OWN_PACKAGES = Path(sysconfig.get_path("purelib"), "PHNetSegment-worker")

Needs = Mapping[str, str]  # the oldest version of each that will do
TO_SEGMENT: Needs = {"torch": "2.2", "safetensors": "0.4.3", "einops": "0.8"}
_NIFTI: Needs = {"nibabel": "5.2", "isal": "1.6"}
TO_SAVE_CASES = _NIFTI
# Each is installed without its dependencies, so those that Slicer lacks are named too.
TO_FINE_TUNE: Needs = {
    **_NIFTI,
    **{"rich": "13", "markdown-it-py": "2.2", "mdurl": "0.1", "pygments": "2.13"},
    **{"matplotlib": "3.8", "contourpy": "1.2", "cycler": "0.10", "fonttools": "4.22"},
    **{"kiwisolver": "1.3.1"},
    **{"tensorboardX": "2.6", "protobuf": "3.20", "psutil": "5.9"},
}
TO_EXPORT: Mapping[str, Needs] = {
    "seg.nrrd": {"isal": _NIFTI["isal"]},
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
    """Ask, then install what is missing, also to segment. Returns whether all is there now."""
    needs = {**TO_SEGMENT, **needs}
    missing = missing_packages(needs)
    if not missing:
        return True
    if "torch" in missing and importlib.util.find_spec("PyTorchUtils") is None:
        raise PHNetError("Install the PyTorch extension in the Extensions Manager, then restart.")
    question = f"PHNetSegment needs {', '.join(missing)}. Download and install now?"
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    with suppress(CalledProcessError):  # what is missing then is named below
        for name in missing:
            _install(name, needs[name])
    if still := missing_packages(needs):
        raise PHNetError(
            f"{', '.join(still)} could not be installed. Check the network connection and try "
            "again. Slicer's Python console has the details."
        )
    return True


def _install(name: str, oldest: str) -> None:
    if name == "torch":
        importlib.import_module("PyTorchUtils").PyTorchUtilsLogic().installTorch()
        return
    # Slicer has no safetensors, and the panel itself reads models' descriptions with it.
    place = [] if name == "safetensors" else ["--upgrade", "--target", str(OWN_PACKAGES)]
    slicer.util.pip_install(["--no-deps", *place, f"{name}>={oldest}"])
