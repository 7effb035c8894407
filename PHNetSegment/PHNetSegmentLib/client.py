"""The panel's end of a worker process. No call here waits for the worker."""

from __future__ import annotations

import contextlib
import os
import queue
import shutil
import subprocess
import sys
import tempfile
import threading
from io import BufferedIOBase
from pathlib import Path
from typing import cast

import phnet
from phnet.worker.messages import Message, receive, send
from PHNetSegmentLib.installer import OWN_PACKAGES

_BREATH_SECONDS = 0.01
_PACKAGES = Path(phnet.__file__).resolve().parents[1]
_TRAINER = _PACKAGES if (_PACKAGES / "phnet_train").is_dir() else _PACKAGES.parent / "training"


class Worker:
    """One process, from its start to its end. Its last message is of the kind `ended`."""

    def __init__(self, module: str) -> None:
        self.scan: object = None  # what tells the scan that it holds from any other
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 - `_read` closes it
        paths = filter(None, [str(_PACKAGES), str(_TRAINER), os.environ.get("PYTHONPATH")])
        self.process = subprocess.Popen(
            [shutil.which("PythonSlicer") or sys.executable, "-m", module, str(OWN_PACKAGES)],
            cwd=_PACKAGES,  # where `-m` looks first
            env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        _widen(self.process)
        self._requests: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, request: Message) -> None:
        self._requests.put(request)

    def poll(self) -> Message | None:
        """The next reply, if any.

        In Slicer, Python's threads run only while the main thread is in Python. The short wait
        here is their turn, so call this from a timer.
        """
        try:
            return self._replies.get(timeout=_BREATH_SECONDS)
        except queue.Empty:
            return None

    def close(self) -> None:
        """End the worker by closing its input. `kill` would end only PythonSlicer's launcher."""
        self._requests.put(None)
        self._writer.join(_BREATH_SECONDS)

    def _write(self) -> None:
        # A broken pipe means that the worker has ended, which `_read` reports.
        with contextlib.suppress(OSError), cast(BufferedIOBase, self.process.stdin) as pipe:
            for request in iter(self._requests.get, None):
                send(pipe, request)
                del request  # or the scan would stay in memory until the next one

    def _read(self) -> None:
        # A line that is no message can only have been printed before the worker took the pipe.
        with cast(BufferedIOBase, self.process.stdout) as pipe, contextlib.suppress(ValueError):
            for reply in iter(lambda: receive(pipe), None):
                self._replies.put(reply)
        self._requests.put(None)
        status = self.process.wait()
        with self._log as log:
            log.seek(0)
            details = log.read()[-4000:].decode(errors="replace")
        self._replies.put(Message("ended", 0, {"status": status, "details": details}))


def _widen(process: subprocess.Popen[bytes]) -> None:
    """On Linux, a scan passes wide pipes in half the time. A user's quota may forbid them."""
    if sys.platform == "linux":
        import fcntl

        for pipe in filter(None, (process.stdin, process.stdout)):
            with contextlib.suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
