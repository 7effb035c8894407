"""`phnet segment` into a folder: progress, one table, and a summary."""

import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import typer

from phnet.batch.channels import NAMING
from phnet.batch.jobs import find_jobs, parse_shard
from phnet.batch.records import Origin, fingerprint, read_record, write_record
from phnet.batch.run import Outcome, Settings, run_batch
from phnet.errors import PHNetError
from phnet.files import check_target, protect_inputs
from phnet.io import files_of
from phnet.measurement import write_measurements
from phnet.request import Request
from phnet.startup import importing

_PROBLEMS = ("outdated", "failed")


def segment_cohort(
    inputs: list[Path],
    output: Path,
    request: Request,
    *,
    channels: list[Path],
    stats: Path | None,
    uncertainty: Path | None,
    overwrite: bool,
    format: str,
    shard: str | None,
) -> None:
    numbered = len(request.description.channels) > 1 and not channels
    jobs = find_jobs(inputs, output, format, uncertainty, numbered)
    if channels:
        if len(jobs) > 1:
            raise PHNetError(f"--channel is for one scan, and there are {len(jobs)}. {NAMING}")
        jobs = [replace(jobs[0], channels=tuple(channels))]
    read = {path for job in jobs for file in job.inputs for path in (*files_of(file), file.parent)}
    written = [path for job in jobs for path in job.outputs]
    if shard:
        part, parts = parse_shard(shard)
        jobs = jobs[part - 1 :: parts]
        stats = stats and stats.with_stem(f"{stats.stem}.{part}-of-{parts}")
    protect_inputs([*read, *request.models], [*written, stats] if stats else written)
    for folder in filter(None, (output, uncertainty)):
        check_target(folder, overwrite=True, folder=True)
    if stats:
        check_target(stats, overwrite or _is_our_table(stats, output))
    settings = Settings(request, fingerprint(*request.models), format, overwrite)
    with importing():
        segment = request.load()

    outcomes, started = [], time.monotonic()
    for outcome in run_batch(jobs, settings, segment):
        outcomes.append(outcome)
        minutes = (time.monotonic() - started) / len(outcomes) * (len(jobs) - len(outcomes)) / 60
        left = f", {minutes:.0f} min left" if minutes >= 1 else ""
        typer.echo(f"[{len(outcomes)}/{len(jobs)}{left}] {_line(outcome)}", err=True)
    if stats:
        write_measurements({o.job.name: o.measurements for o in outcomes}, stats)
        write_record(stats, _table_origin(output))

    counts = Counter(outcome.status for outcome in outcomes)
    typer.echo(
        f"{len(jobs)} scans" + "".join(f", {n} {status}" for status, n in counts.items()) + "."
    )
    problems = [outcome for outcome in outcomes if outcome.status in _PROBLEMS]
    for outcome in problems:
        typer.echo(f"  {_line(outcome)}")
    if counts["outdated"]:
        typer.echo("Outdated results are kept, and left out of the table. See --overwrite.")
    if problems or (jobs and counts["skipped"] == len(jobs)):
        raise typer.Exit(1)


def _line(outcome: Outcome) -> str:
    return f"{outcome.job.name}: {outcome.status}. {outcome.text}"


def _table_origin(output: Path) -> Origin:
    return Origin(str(output.resolve()), "", "")


def _is_our_table(stats: Path, output: Path) -> bool:
    """The same command must run again, so it may renew the table that it wrote, if untouched."""
    record = read_record(stats)
    if record is None or record.origin != _table_origin(output):
        return False
    return stats.is_file() and record.result == fingerprint(stats)
