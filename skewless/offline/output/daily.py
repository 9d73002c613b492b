"""Runs a job into a folder for each UTC day, and resumes a run that was interrupted."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from skewless.errors import InputError
from skewless.files import MANIFEST, Place, manifest_text, read_manifest, remove_unlisted, write_text
from skewless.offline.engines import Span, add_up
from skewless.offline.io.writers import refuse_foreign, refuse_undivided
from skewless.offline.lookup import History
from skewless.offline.output.sinks import FileSink, Job, JobSummary, day_folder, run_job
from skewless.pipelines.specs import fingerprint

_DAYS_PER_PASS = 7


def write_days(
    history: History, job: Job, place: Place, format: str, days: range, about: Mapping[str, Any], inputs: str
) -> JobSummary:
    """Writes `days`, which count from 1970. `inputs` is a fingerprint of all that the job reads.

    A run keeps a record beside the days until it ends. A run that finds its own record skips the days that
    are finished. The summary's `unfinished_days` were written, but have to be run again.
    """
    root, existed = place.absolute, place.exists()
    refuse_undivided(root)
    for day in days:
        refuse_foreign(root / day_folder(day))
    own = root / f"_unfinished-{fingerprint(days.start, days.stop)}"
    run = _resumed_run(own, fingerprint(about, format, inputs))
    counts = {day: found for day in days if (found := _counts_if_written(root, day, run)) is not None}
    resumed, summaries, warnings = len(counts), [], []
    unfinished: dict[str, list[str]] = {}
    try:
        for batch in _passes([day for day in days if day not in counts]):
            sink = FileSink(own / "staging", f"{run}-{secrets.token_hex(2)}", format, is_daily=True)
            sink.staging.remove()
            result = run_job(history, job, sink, Span.of_days(batch))
            for day in batch:
                manifest = {**about, "counts": dict(result.counts_of_day(day))}
                if result.waiting_for:
                    reasons = list(dict.fromkeys(map(str, result.waiting_for(day))))
                    manifest |= {"finished": not reasons, "waiting_for": reasons}
                    unfinished |= {_date(day): reasons} if reasons else {}
                sink.commit(result, day, root / day_folder(day), manifest)
                counts[day] = manifest["counts"]
            summaries.append(result.summary)
            warnings += result.warnings
    except BaseException:
        if not counts:
            _abandon(own, None if existed else root)
        raise
    own.remove()
    summary = {
        "capped": add_up([{}, *(summary["capped"] for summary in summaries)]),
        **add_up(counts.values()),
        "hit_rates": _mean_rates(summaries),
        "days": {_date(day): counts[day] for day in days},
        "unfinished_days": unfinished,
        "resumed_days": resumed,
    }
    if tables := history.pins.versions:
        summary["tables"] = tables
    if incomplete := [each for found in summaries for each in found.get("incomplete", ())]:
        summary["incomplete"] = incomplete
    return JobSummary(summary, warnings)


def _date(day: int) -> str:
    return day_folder(day).partition("=")[2]


def _mean_rates(summaries: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    rated = [
        (summary["hit_rates"], summary.get("rows") or summary.get("samples", 0)) for summary in summaries
    ]
    hits = add_up([{}, *({group: rate * rows for group, rate in rates.items()} for rates, rows in rated)])
    totals = add_up([{}, *(dict.fromkeys(rates, rows) for rates, rows in rated)])
    return {group: hits[group] / total for group, total in totals.items() if total}


def _resumed_run(own: Place, signature: str) -> str:
    record = own / MANIFEST
    if record.exists() and (earlier := read_manifest(record)).get("signature") == signature:
        return earlier["run"]
    run = secrets.token_hex(6)
    write_text(manifest_text({"run": run, "signature": signature, "files": {}, "counts": {}}), record)
    return run


def _abandon(own: Place, made: Place | None) -> None:
    """Removes the record of a run that wrote no day, and the folder that it `made` if that is empty."""
    with suppress(InputError, OSError):
        own.remove()
        if made and not made.root:
            os.rmdir(made.path)


def _counts_if_written(root: Place, day: int, run: str) -> dict[str, Any] | None:
    folder = root / day_folder(day)
    manifest = read_manifest(folder / MANIFEST) if (folder / MANIFEST).exists() else {}
    if not str(manifest.get("run")).startswith(run) or manifest.get("waiting_for"):
        return None
    remove_unlisted(folder, manifest)
    return manifest["counts"]


def _passes(days: Sequence[int]) -> Iterator[range]:
    """Groups neighbouring days into passes, as they read much the same history."""
    left = list(days)
    while left:
        length = sum(day == left[0] + place for place, day in enumerate(left[:_DAYS_PER_PASS]))
        yield range(left[0], left[0] + length)
        del left[:length]
