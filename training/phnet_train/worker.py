"""The process that fine-tunes for Slicer's panel: `python -m phnet_train.worker [PACKAGES]`."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from phnet.files import writing
from phnet.worker.loop import Progress, serve, uninterrupted
from phnet.worker.messages import Message, Result

_SWEEP = "import shutil, sys; sys.stdin.read(); shutil.rmtree(sys.argv[1], ignore_errors=True)"
_sweepers: list[subprocess.Popen[bytes]] = []  # their pipes stay open for as long as we live


def _scratch_folder() -> Path:
    """A folder for prepared scans, which another process removes however this one ends."""
    folder = tempfile.mkdtemp(prefix="phnet-fine-tuning-")
    _sweepers.append(
        subprocess.Popen(
            [sys.executable, "-c", _SWEEP, folder],
            stdin=subprocess.PIPE,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    )
    return Path(folder)


def _fine_tune(request: Message, progress: Progress) -> Result:
    """Keeps the new model as `target`, and answers with old and new Dice for each organ."""
    import psutil

    from phnet_train.fine_tuning import fine_tune

    # Clicks come first. Two processes that each want every core would slow both many times over.
    ours = psutil.Process()
    ours.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", max(ours.nice(), 15)))
    fields = request.fields
    comparison = fine_tune(
        Path(fields["cases"]),
        _scratch_folder() / "run",
        Path(fields["model"]),
        minutes=fields["minutes"],
        progress=progress,
    )
    with uninterrupted, writing(Path(fields["target"])) as draft:
        shutil.copyfile(comparison.model_file, draft)
    rows = [[row.organ, row.old_dice, row.new_dice] for row in comparison.organs]
    return Result({"held_back": comparison.held_back, "organs": rows})


if __name__ == "__main__":
    serve(lambda: {"fine-tune": _fine_tune})
