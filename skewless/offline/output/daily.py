"""Runs a job a UTC day at a time, into folders or a table, and keeps the days that are up to date."""

import os
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from skewless.errors import InputError
from skewless.files import MANIFEST, Place, manifest_text, read_manifest, write_text
from skewless.offline.engines import Span, add_up
from skewless.offline.index import DayInputs, IndexedHistory
from skewless.offline.io.table_folders import LAKE_FORMATS
from skewless.offline.lookup import History
from skewless.offline.output.day_folders import DayFolders
from skewless.offline.output.sinks import FileSink, Job, JobResult, JobSummary, day_folder, run_job
from skewless.offline.output.staleness import DayRecords
from skewless.offline.output.tables import TableOutput
from skewless.pipelines.specs import fingerprint

_DAYS_PER_PASS = 7


def write_days(
    history: History,
    job: Job,
    place: Place,
    format: str,
    days: range,
    about: Mapping[str, Any],
    inputs: DayInputs,
    *,
    fill: bool,
) -> JobSummary:
    """Writes `days`, which count from 1970. With `fill`, those that are up to date are kept.

    A run keeps a record beside the days until it ends. A run that finds its own record keeps the days that
    it had written, if they are up to date. The summary's `unfinished_days` have to be run again.
    """
    output = TableOutput(place, format, is_daily=True) if format in LAKE_FORMATS else DayFolders(place, days)
    root, existed = output.root, output.root.exists()
    history = IndexedHistory(history, Span.of_days(days))
    records = DayRecords(history, inputs, _settings(about, format, history.repeats_within_ms))
    own = root / f"_unfinished-{fingerprint(days.start, days.stop)}"
    run = _resumed_run(own, fingerprint(about, format))
    progress = _DayOutcomes()
    try:
        for batch in _passes(days):
            manifests = {day: output.manifest_of(day) for day in batch}
            progress.keep_current(records, manifests, "" if fill else run)
        for day, manifest in progress.kept.items():
            output.tidy(day, manifest)
        for batch in _passes([day for day in days if day not in progress.kept]):
            sink = FileSink(own / "staging", f"{run}-{secrets.token_hex(2)}", format, is_daily=True)
            sink.staging.remove()
            records.look_ahead(batch)
            result = run_job(history, job, sink, Span.of_days(batch))
            for day in batch:
                manifest = {**about, **_outcome(result, records, day)}
                output.publish(day, sink.staged(result, day, manifest))
                progress.written[day] = manifest
            progress.summaries.append(result.summary)
            progress.warnings += result.warnings
    except BaseException:
        if not progress.written and not any(
            str(one["run"]).startswith(run) for one in progress.kept.values()
        ):
            _abandon(own, None if existed else root)
        raise
    own.remove()
    tables = {"tables": history.pins.versions} if history.pins.versions else {}
    return JobSummary(
        progress.to_json(days, fill=fill) | tables, [*progress.warnings, *history.index_warnings]
    )


@dataclass
class _DayOutcomes:
    """Has the manifests of the days that were `kept` and `written`, and why those were not up to date."""

    kept: dict[int, dict[str, Any]] = field(default_factory=dict)
    written: dict[int, Mapping[str, Any]] = field(default_factory=dict)
    reasons: dict[int, str] = field(default_factory=dict)
    summaries: list[Mapping[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def keep_current(
        self, records: DayRecords, manifests: Mapping[int, dict[str, Any] | None], run: str
    ) -> None:
        """Keeps those of some neighbouring days that are up to date, if their run's id starts with `run`."""
        own = {day: found for day, found in manifests.items() if found and str(found["run"]).startswith(run)}
        if len(own) > 1:
            records.look_ahead(range(min(own), max(own) + 1))
        for day in manifests:
            reason, lost = records.status(day, own.get(day))
            if reason and (run or not lost):  # Without `fill`, the user has asked for every day.
                self.reasons[day] = reason
                continue
            self.kept[day] = own[day]
            if reason:
                self.warnings.append(
                    f"{_date(day)} is not up to date ({reason}), but is kept, as {lost} that it was made "
                    "from are gone; to write it from what is left, run it without --fill"
                )

    def to_json(self, days: range, *, fill: bool) -> dict[str, Any]:
        counts = {_date(day): (self.written.get(day) or self.kept[day])["counts"] for day in days}
        waiting = {_date(day): manifest.get("waiting_for") for day, manifest in self.written.items()}
        summary = {
            "capped": add_up([{}, *(summary["capped"] for summary in self.summaries)]),
            **add_up(counts.values()),
            "hit_rates": _mean_rates(self.summaries),
            "days": counts,
            "unfinished_days": {date: reasons for date, reasons in waiting.items() if reasons},
            "resumed_days": 0 if fill else len(self.kept),
        }
        if fill:
            summary["filled_days"] = {_date(day): reason for day, reason in self.reasons.items()}
        if incomplete := [each for found in self.summaries for each in found.get("incomplete", ())]:
            summary["incomplete"] = incomplete
        return summary


def _settings(about: Mapping[str, Any], format: str, repeats_within_ms: int | None) -> str:
    """A finished day is the same under any `--until`, and under any plan that has the same scene."""
    own = {name: value for name, value in about.items() if name not in ("until_ms", "fingerprints")}
    return fingerprint(own, about["fingerprints"]["scene"], format, repeats_within_ms)


def _outcome(result: JobResult, records: DayRecords, day: int) -> dict[str, Any]:
    """Returns what a day's manifest says of its rows and of its inputs."""
    outcome: dict[str, Any] = {"counts": dict(result.counts_of_day(day))}
    if result.waiting_for:
        reasons = list(dict.fromkeys(map(str, result.waiting_for(day))))
        outcome |= {"finished": not reasons, "waiting_for": reasons}
    has_backfilled = bool(result.summary.get("backfilled"))
    return outcome | {"inputs": records.of(range(day, day + 1), has_backfilled=has_backfilled)}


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


def _passes(days: Sequence[int]) -> Iterator[range]:
    """Groups neighbouring days into passes, as they read much the same history."""
    left = list(days)
    while left:
        length = sum(day == left[0] + place for place, day in enumerate(left[:_DAYS_PER_PASS]))
        yield range(left[0], left[0] + length)
        del left[:length]
