"""What the module adds to Slicer's start, in the test host. It is for `side_by_side.py`."""

import importlib
from types import SimpleNamespace

import host
from costs import Cost, report, run_here


def discover() -> None:
    """As Slicer does with each scripted module."""
    module = importlib.import_module("PHNetSegment")
    module.PHNetSegment(SimpleNamespace())
    assert hasattr(module, "PHNetSegmentWidget")


if __name__ == "__main__":
    host.install()
    report("Slicer's start", Cost(run_here(discover).seconds, 0))
