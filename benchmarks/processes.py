"""Timing a whole process, on Linux."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float
    log: str = ""


def run_python(*arguments: object) -> Cost:
    """Wall time and peak resident memory, on the CPU. A child's peak starts at ours: stay small."""
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=log,
            stderr=log,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{arguments} failed:\n{log.read()}")
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e9, log.read())


def verdict(targets: dict[str, bool]) -> int:
    """Print which targets are met, and return the exit status."""
    print()
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    return 0 if all(targets.values()) else 1
