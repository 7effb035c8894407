"""Many scans through one model. The next is read, and the last written, while the network runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import phnet
from phnet.batch.channels import NAMING
from phnet.batch.jobs import Job
from phnet.batch.records import Origin, fingerprint, read_record, write_record
from phnet.errors import ChannelError, NoScanError, PHNetError
from phnet.io import files_of, write_volume
from phnet.measurement import Measurement, measure
from phnet.request import Request, Segmenter
from phnet.volume import Segmentation, Volume

if TYPE_CHECKING:
    from phnet.inference.doubt import Doubt

Status = Literal["done", "kept", "skipped", "outdated", "failed"]


@dataclass(frozen=True)
class Settings:
    request: Request
    model: str  # a fingerprint
    format: str
    overwrite: bool


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: Status
    text: str
    measurements: tuple[Measurement, ...] = ()


def run_batch(jobs: Sequence[Job], settings: Settings, segment: Segmenter) -> Iterator[Outcome]:
    """Each job's outcome, in order. At most three scans are in memory at once."""
    with ThreadPoolExecutor(2) as pool:
        reading = pool.submit(_read, jobs[0], settings) if jobs else None
        writing: Future[Outcome] | None = None
        for job, following in zip(jobs, [*jobs[1:], None], strict=False):
            assert reading is not None
            read = reading.result()
            reading = pool.submit(_read, following, settings) if following else None
            done = read if isinstance(read, Outcome) else _segmented(job, read, segment)
            if writing:
                yield writing.result()
            writing = pool.submit(_write, job, done, settings)
            del read, done
        if writing:
            yield writing.result()


@dataclass(frozen=True)
class _Read:
    origin: Origin
    wanted: list[Path]  # the outputs that are not there yet, or may be replaced
    volumes: list[Volume]


@dataclass(frozen=True)
class _Segmented:
    read: _Read
    result: Segmentation
    doubt: Doubt | None


def _read(job: Job, settings: Settings) -> _Read | Outcome:
    try:
        there = [] if settings.overwrite else [path for path in job.outputs if path.exists()]
        origin = _origin(job, settings) if there else None
        outcomes = [_existing(job, path, origin) for path in there if origin]
        if outdated := [outcome for outcome in outcomes if outcome.status != "kept"]:
            return outdated[0]
        if not (wanted := [path for path in job.outputs if path not in there]):
            return outcomes[0]
        volumes = settings.request.read(job.source, job.channels, job.folders)
        return _Read(origin or _origin(job, settings), wanted, volumes)
    except ChannelError as error:
        return Outcome(job, "failed", f"{error} {NAMING}")
    except NoScanError as error:
        return Outcome(job, "failed" if job.named else "skipped", str(error))
    except Exception as error:
        return _failure(job, error)


def _segmented(job: Job, read: _Read, segment: Segmenter) -> _Segmented | Outcome:
    try:
        return _Segmented(read, *segment(read.volumes))
    except Exception as error:
        return _failure(job, error)


def _write(job: Job, done: _Segmented | Outcome, settings: Settings) -> Outcome:
    if isinstance(done, Outcome):
        return done
    read, scan, overwrite = done.read, done.read.volumes[0], settings.overwrite
    try:
        rows = tuple(measure(scan, done.result))
        if job.target in read.wanted:
            phnet.write_segmentation(
                done.result, job.target, format=settings.format, scan=scan, overwrite=overwrite
            )
            write_record(job.target, read.origin, rows)
        if done.doubt and job.uncertainty and job.uncertainty in read.wanted:
            write_volume(done.doubt.on(scan.grid), job.uncertainty, overwrite=overwrite)
            write_record(job.uncertainty, read.origin)
        return Outcome(job, "done", done.result.summary(), rows)
    except Exception as error:
        return _failure(job, error)


def _origin(job: Job, settings: Settings) -> Origin:
    files = [path for file in job.inputs for path in files_of(file)]
    return Origin(fingerprint(*files), settings.model, settings.request.options)


def _existing(job: Job, path: Path, origin: Origin) -> Outcome:
    record = read_record(path)
    if record is None:
        return Outcome(job, "outdated", f"{path} is of unknown origin.")
    if differences := origin.differences(record.origin):
        return Outcome(job, "outdated", f"{path} came from {' and '.join(differences)}.")
    if record.result != fingerprint(path):
        return Outcome(job, "outdated", f"{path} has been edited since it was made.")
    return Outcome(job, "kept", "Its result is there already.", record.measurements)


def _failure(job: Job, error: Exception) -> Outcome:
    """One scan must not stop a cohort, whatever it raises."""
    expected = isinstance(error, PHNetError)
    return Outcome(job, "failed", str(error) if expected else f"{type(error).__name__}: {error}")
