"""Where the files that ship with the code are."""

from __future__ import annotations

from pathlib import Path


def resource(*parts: str) -> Path:
    """A path under `Resources`.

    That folder lies inside this package in a wheel, beside it in an installed extension, and at
    the top of a checkout.
    """
    package = Path(__file__).resolve().parent
    for folder in (package, package.parent):
        if (folder / "Resources").is_dir():
            return folder.joinpath("Resources", *parts)
    return package.parents[1].joinpath("Resources", *parts)
