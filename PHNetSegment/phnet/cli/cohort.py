"""`phnet segment` into a folder: progress, one table, and a summary."""

import functools
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import typer

import phnet
from phnet.batch.jobs import find_jobs, parse_shard
from phnet.batch.records import Origin, fingerprint, read_record, write_record
from phnet.batch.run import Outcome, Settings, run_batch
from phnet.files import check_target
from phnet.measurement import write_measurements
from phnet.startup import importing
from phnet.volume import Segmentation, Volume

_PROBLEMS = ("outdated", "failed")


def segment_cohort(
    inputs: list[Path],
    output: Path,
    models: list[Path],
    modality: str | None,
    device: str,
    stats: Path | None,
    overwrite: bool,
    format: str,
    series: str | None,
    shard: str | None,
) -> None:
    jobs = find_jobs(inputs, output, format)
    if shard:
        part, parts = parse_shard(shard)
        jobs = jobs[part - 1 :: parts]
        stats = stats and stats.with_stem(f"{stats.stem}.{part}-of-{parts}")
    check_target(output, overwrite=True, folder=True)
    if stats:
        check_target(stats, overwrite or _is_our_table(stats, output))
    settings = Settings(fingerprint(*models), modality, format, series, overwrite)

    outcomes, started = [], time.monotonic()
    for outcome in run_batch(jobs, settings, _segmenter(models, device)):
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


def _segmenter(models: list[Path], device: str) -> Callable[[Volume], Segmentation]:
    """A damaged model or a missing device is the user's mistake, and not each scan's failure."""
    with importing():
        from phnet.inference.device import choose_device
        from phnet.inference.ensemble import check_members

        loaded, segment = [phnet.load_model(file) for file in models], phnet.segment
    check_members([model.description for model in loaded])
    return functools.partial(segment, model=loaded, device=choose_device(device).type)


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
