"""The time and peak memory of a whole process, or of a call in this one. For Linux."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
_ROUNDS, _ENOUGH_SECONDS = 5, 6
_ROW = "row: "


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_gb: float
    log: str = ""


@dataclass(frozen=True)
class Row:
    """A feature's cost, and the seconds of what it is set `beside`: a peer or a floor."""

    feature: str
    seconds: float
    peak_gb: float
    beside: str
    beside_seconds: float


def run_python(*arguments: object) -> Cost:
    """Wall time and peak resident memory, on the CPU. A child's peak starts at ours: stay small."""
    paths = [str(HERE.parent / "Testing"), *filter(None, [os.environ.get("PYTHONPATH")])]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=log,
            stderr=log,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "PYTHONPATH": os.pathsep.join(paths)},
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        log.seek(0)
        if process.returncode:
            raise RuntimeError(f"{arguments} failed:\n{log.read()}")
        return Cost(seconds, usage.ru_maxrss * 1024 / 1e9, log.read())


def run_here(work: Callable[[], object], helpers: Iterable[int] = ()) -> Cost:
    """The peak is that of this whole process during the call, plus those of its helpers."""
    processes = [Path("/proc", str(pid)) for pid in (os.getpid(), *helpers)]
    for process in processes:
        (process / "clear_refs").write_text("5")  # which forgets the peak so far
    started = time.perf_counter()
    work()
    seconds = time.perf_counter() - started
    peaks_kb = (re.findall(r"VmHWM:\s*(\d+)", (p / "status").read_text())[0] for p in processes)
    return Cost(seconds, sum(map(int, peaks_kb)) * 1024 / 1e9)


def typical(run: Callable[[], Cost]) -> Cost:
    """What is quick is run up to five times."""
    costs = [run()]
    while len(costs) < _ROUNDS and sum(cost.seconds for cost in costs) < _ENOUGH_SECONDS:
        costs.append(run())
    return middle(costs)


def middle(costs: list[Cost]) -> Cost:
    return Cost(median(cost.seconds for cost in costs), max(cost.peak_gb for cost in costs))


def cost_of(work: Callable[[], object]) -> Cost:
    return typical(lambda: run_here(work))


def report(feature: str, cost: Cost, beside: str = "", beside_seconds: float = 0) -> None:
    """Hand a row to the process that runs this one."""
    print(_ROW + json.dumps([feature, cost.seconds, cost.peak_gb, beside, beside_seconds]))


def rows_of(script: str, *arguments: object) -> dict[str, Row]:
    """What a script of this folder reports, by feature."""
    lines = run_python(HERE / script, *arguments).log.splitlines()
    rows = (Row(*json.loads(line.removeprefix(_ROW))) for line in lines if line.startswith(_ROW))
    return {row.feature: row for row in rows}


def random_models_in(folder: Path) -> dict[str, Path]:
    """What `random_models.py` left there, by the names of their rows."""
    return {file.stem.replace("_", " "): file for file in sorted(folder.glob("*.safetensors"))}


def verdict(targets: dict[str, bool]) -> int:
    """Print which targets are met, and return the exit status."""
    print()
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    return 0 if all(targets.values()) else 1
