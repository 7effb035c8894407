"""A Python with no packages but Slicer's own, and those that the panel installs."""

from functools import cache
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from PHNetSegmentLib.installer import TO_SEGMENT

IN_SLICER = "numpy packaging pillow pyparsing python-dateutil scipy SimpleITK six typing-extensions"
_distributions = cache(metadata.packages_distributions)


def needed_by(name):
    for need in map(Requirement, metadata.requires(name) or ()):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            yield from (need.name, *needed_by(need.name))


def hiding_all_but(needs, folder):
    """A value for PYTHONPATH."""
    wanted = {*IN_SLICER.split(), *TO_SEGMENT, *needs, *needed_by("torch")}
    wanted = set(map(canonicalize_name, wanted))
    hidden = [
        module
        for module, names in _distributions().items()
        if wanted.isdisjoint(map(canonicalize_name, names))
        and not module.startswith(("_", "phnet"))
    ]
    (folder / "sitecustomize.py").write_text(
        f"import sys; sys.modules.update(dict.fromkeys({hidden}))"
    )
    return str(folder)
