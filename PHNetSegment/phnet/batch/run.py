"""Many scans through one model. The next is read, and the last written, while the network runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

import phnet
from phnet.batch.jobs import Job
from phnet.batch.records import Origin, fingerprint, read_record, write_record
from phnet.errors import NoScanError, PHNetError
from phnet.io import companions
from phnet.measurement import Measurement, measure
from phnet.volume import Segmentation, Volume

Status = Literal["done", "kept", "skipped", "outdated", "failed"]


@dataclass(frozen=True)
class Settings:
    model: str  # a fingerprint
    modality: str | None
    format: str
    series: str | None
    overwrite: bool


@dataclass(frozen=True)
class Outcome:
    job: Job
    status: Status
    text: str
    measurements: tuple[Measurement, ...] = ()


def run_batch(
    jobs: Sequence[Job], settings: Settings, segment: Callable[[Volume], Segmentation]
) -> Iterator[Outcome]:
    """Each job's outcome, in order. At most three scans are in memory at once."""
    with ThreadPoolExecutor(2) as pool:
        reading = pool.submit(_read, jobs[0], settings) if jobs else None
        writing: Future[Outcome] | None = None
        for job, following in zip(jobs, [*jobs[1:], None], strict=False):
            assert reading is not None
            work = reading.result()
            reading = pool.submit(_read, following, settings) if following else None
            if not isinstance(work, Outcome):
                work = _segmented(job, work, segment)
            if writing:
                yield writing.result()
            writing = pool.submit(_write, job, work, settings)
            del work
        if writing:
            yield writing.result()


@dataclass(frozen=True)
class _Work:
    origin: Origin
    scan: Volume
    result: Segmentation | None = None


def _read(job: Job, settings: Settings) -> _Work | Outcome:
    try:
        if job.target.exists() and not settings.overwrite:
            return _existing(job, _origin(job, settings))
        scan = phnet.read_volume(
            job.source, series=settings.series, modality=settings.modality, folders=job.folders
        )
        return _Work(_origin(job, settings), scan)
    except NoScanError as error:
        return Outcome(job, "failed" if job.named else "skipped", str(error))
    except Exception as error:
        return _failure(job, error)


def _segmented(job: Job, work: _Work, segment: Callable[[Volume], Segmentation]) -> _Work | Outcome:
    try:
        return _Work(work.origin, work.scan, segment(work.scan))
    except Exception as error:
        return _failure(job, error)


def _write(job: Job, work: _Work | Outcome, settings: Settings) -> Outcome:
    if isinstance(work, Outcome):
        return work
    assert work.result is not None
    try:
        rows = tuple(measure(work.scan, work.result))
        phnet.write_segmentation(
            work.result,
            job.target,
            format=settings.format,
            scan=work.scan,
            overwrite=settings.overwrite,
        )
        write_record(job.target, work.origin, rows)
        return Outcome(job, "done", work.result.summary(), rows)
    except Exception as error:
        return _failure(job, error)


def _origin(job: Job, settings: Settings) -> Origin:
    scan = fingerprint(*(job.folders or [job.source]), *companions(job.source))
    return Origin(scan, settings.model, f"series={settings.series}")


def _existing(job: Job, origin: Origin) -> Outcome:
    record = read_record(job.target)
    if record is None:
        return Outcome(job, "outdated", f"{job.target} is of unknown origin.")
    if differences := origin.differences(record.origin):
        return Outcome(job, "outdated", f"{job.target} came from {' and '.join(differences)}.")
    if record.result != fingerprint(job.target):
        return Outcome(job, "outdated", f"{job.target} has been edited since it was made.")
    return Outcome(job, "kept", "Its result is there already.", record.measurements)


def _failure(job: Job, error: Exception) -> Outcome:
    """One scan must not stop a cohort, whatever it raises."""
    expected = isinstance(error, PHNetError)
    return Outcome(job, "failed", str(error) if expected else f"{type(error).__name__}: {error}")
