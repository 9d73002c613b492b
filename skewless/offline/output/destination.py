"""Runs a job into one file, one folder, or a folder for each day."""

import os
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from skewless.errors import InputError
from skewless.files import (
    MANIFEST,
    Place,
    commit_folder,
    draft_folder,
    manifest_text,
    read_manifest,
    remove_unlisted,
    write_text,
)
from skewless.offline.engines import Engine, Span, added
from skewless.offline.io.writers import parsing_spec, refuse_foreign, refuse_undivided, write_tables
from skewless.offline.output.sinks import (
    DATE_COLUMN,
    Done,
    Filer,
    Sink,
    Written,
    day_folder,
    send_in_order,
    tables_in_order,
)
from skewless.pipelines.specs import DAY_MS, fingerprint

Job = Callable[[Sink, Span], Done]
"""Gives the sink its rows whose time is in the span."""

_DAYS_PER_PASS = 7


@dataclass(frozen=True)
class DoneSoFar(Done):
    """A job whose days may not be final. `waiting_for` has, for each day, the reasons why it is not."""

    waiting_for: Mapping[int, Sequence[object]] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    """`about` says what the rows are, and goes into each manifest."""

    place: Place
    format: str
    about: Mapping[str, Any]

    def as_file(self, engine: Engine, job: Job) -> Done:
        done = job(send_in_order, Span())
        write_tables(done.schema, tables_in_order(engine, done), self.place, self.format)
        return done

    def as_folder(self, job: Job) -> Done:
        folder, run = self.place.absolute, secrets.token_hex(6)
        refuse_foreign(folder)
        with _staging_beside(folder, run) as staging:
            filer = Filer(staging, run, self.format, is_daily=False)
            done = job(filer, Span())
            self._commit(filer, done, None, folder)
        return done

    def by_day(self, job: Job, days: range, inputs: str) -> tuple[dict[str, Any], list[str]]:
        """Returns the summary and the warnings. `inputs` is a fingerprint of all that the job reads.

        A run leaves a record until it ends. A run that finds its own record skips the finished days.
        The summary's `unfinished_days` are those that were written, but have to be run again.
        """
        root, existed = self.place.absolute, self.place.exists()
        refuse_undivided(root)
        for day in days:
            refuse_foreign(root / day_folder(day))
        own = root / f"_unfinished-{fingerprint(days.start, days.stop)}"
        run = _resumed_run(own, fingerprint(self.about, self.format, inputs))
        counts = {day: found for day in days if (found := _counts_if_written(root, day, run)) is not None}
        resumed, passes, unfinished = len(counts), [], {}
        try:
            for batch in _passes([day for day in days if day not in counts]):
                filer = Filer(own / "staging", f"{run}-{secrets.token_hex(2)}", self.format, is_daily=True)
                filer.staging.remove()
                done = job(filer, Span(batch.start * DAY_MS, batch.stop * DAY_MS - 1))
                for day in batch:
                    counts[day] = self._commit(filer, done, day, root / day_folder(day))
                    if reasons := _waiting_for(done, day):
                        unfinished[_date(day)] = reasons
                passes.append((done.summary, done.warnings))
        except BaseException:
            if not counts:
                _abandon(own, None if existed else root)
            raise
        own.remove()
        summary = {
            "capped": added(summary["capped"] for summary, _ in passes),
            **added(counts.values()),
            "hit_rates": _mean_rates([summary for summary, _ in passes]),
            "days": {_date(day): counts[day] for day in days},
            "unfinished_days": unfinished,
            "resumed_days": resumed,
        }
        if incomplete := [each for found, _ in passes for each in found.get("incomplete", ())]:
            summary["incomplete"] = incomplete
        return summary, [warning for _, warnings in passes for warning in warnings]

    def _commit(self, filer: Filer, done: Done, day: int | None, folder: Place) -> dict[str, Any]:
        files = [file for file in done.finished.notes(Written) if file.day == day]
        files = files or [filer.write(day, 0, done.schema.empty_table())]
        schema = pa.schema(field for field in done.schema if day is None or field.name != DATE_COLUMN)
        counts = done.summary if day is None else done.days.get(day, done.blank_day)
        manifest = {
            **self.about,
            "run": filer.run,
            "schema": {field.name: str(field.type) for field in schema},
            "rows": sum(file.rows for file in files),
            "counts": counts,
            "files": {file.name: file.rows for file in sorted(files, key=lambda file: file.name)},
        }
        if day is not None and isinstance(done, DoneSoFar):
            manifest |= {"finished": not done.waiting_for[day], "waiting_for": _waiting_for(done, day)}
        if self.format == "tfrecord":
            manifest["parsing_spec"] = parsing_spec(schema)
        commit_folder(filer.folder(day), folder, manifest)
        return dict(counts)


def _date(day: int) -> str:
    return day_folder(day).partition("=")[2]


def _waiting_for(done: Done, day: int) -> list[str]:
    reasons = done.waiting_for[day] if isinstance(done, DoneSoFar) else ()
    return list(dict.fromkeys(map(str, reasons)))


@contextmanager
def _staging_beside(folder: Place, run: str) -> Iterator[Place]:
    """An object store has no locks to tell a killed run's files by, so there they stay."""
    if folder.root:
        staging = replace(folder, path=f"{folder.path.removesuffix(folder.name)}.skewless-{run}.tmp")
        try:
            yield staging
        finally:
            staging.remove()
    else:
        with folder.failing_to("write"):
            Path(folder.path).parent.mkdir(parents=True, exist_ok=True)
        with draft_folder(Path(folder.path)) as draft:
            yield Place.of(draft)


def _mean_rates(summaries: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    rated = [
        (summary["hit_rates"], summary.get("rows") or summary.get("samples", 0)) for summary in summaries
    ]
    hits = added({group: rate * rows for group, rate in rates.items()} for rates, rows in rated)
    totals = added(dict.fromkeys(rates, rows) for rates, rows in rated)
    return {group: hits[group] / total for group, total in totals.items() if total}


def _resumed_run(own: Place, signature: str) -> str:
    record = own / MANIFEST
    if record.exists() and (earlier := read_manifest(record)).get("signature") == signature:
        return earlier["run"]
    run = secrets.token_hex(6)
    write_text(manifest_text({"run": run, "signature": signature, "files": {}, "counts": {}}), record)
    return run


def _abandon(own: Place, made: Place | None) -> None:
    """With no day written there is nothing to resume. Another run may be using the folder that was `made`."""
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
    """Neighbouring days share a pass, as they read much the same history."""
    left = list(days)
    while left:
        length = sum(day == left[0] + place for place, day in enumerate(left[:_DAYS_PER_PASS]))
        yield range(left[0], left[0] + length)
        del left[:length]
