"""`forget`: erases a key from the archive, the store, the stage logs and the quarantine."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.feature_defs.plan import Plan
from skewless.files import PARTIAL_SUFFIX, replace_file
from skewless.jobs.admin.changes.key_search import KeySearch
from skewless.jobs.admin.changes.live_state import LiveState, ask, discard_embedded_store, held_state, sealed
from skewless.offline.lookup import StateReader
from skewless.online.commit_log import split_by_commit
from skewless.online.lifecycle import OpenState, former_hashes
from skewless.online.stage_logs import batches_in, drop_records, log_files
from skewless.online.state import WILD_MS, NamedColumns, Quarantine, note_forgotten
from skewless.pipelines.columns import NO_INTS, Column, match_codes
from skewless.pipelines.formats.archive import CommitRun, declared_name
from skewless.pipelines.formats.stage_logs import RequestRecords, StageBatch
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import TIMELESS_MS

_FLUSH_S = 2.0  # By then a server has written the records that it held when this began.


@dataclass
class Forgotten:
    """`archive_rows` goes by source. `not_reached` says where the key may still be."""

    columns: list[str]
    archive_rows: dict[str, int] = field(default_factory=dict)
    log_records: int = 0
    quarantine_rows: int = 0
    not_reached: list[str] = field(default_factory=list)


def forget(
    state: Path, column: str, value: str, *, store: str | None = None, dry_run: bool = False
) -> Forgotten:
    """After a kill, running it again finishes the work."""
    started = time.monotonic()
    with held_state(state, store) as live:
        plans = StateReader(live.path).plans()
        search, is_live = KeySearch(plans, column, value), bool(live.folder.plans_in_use())
        forgotten = Forgotten(sorted(search.names))
        if not dry_run:
            note_forgotten(live.folder, search.named_values(), wall_clock_ms())
        with live.opened() as shared:
            forgotten.archive_rows = _from_archive_and_store(shared, search, dry_run)
        if store is not None and not dry_run:  # Release 0.1.0 left one here if a command lacked --store.
            discard_embedded_store(live.path)
        if is_live and not dry_run:
            time.sleep(max(started + _FLUSH_S - time.monotonic(), 0))
        forgotten.log_records = erase_from_logs(
            live.path, search.rows, search.look_elsewhere, dry_run=dry_run
        )
        forgotten.quarantine_rows = Quarantine(live.folder).drop(_mention_of(value), dry_run=dry_run)
        served = live.folder.plan(live.lineup[0])
        forgotten.not_reached = [*search.sightings(), *_out_of_reach(live, served, search, is_live)]
    return forgotten


def _from_archive_and_store(shared: OpenState, search: KeySearch, dry_run: bool) -> dict[str, int]:
    """The erased rows wait in a file until the store has been rid of them, so no kill can lose their keys."""

    def holding(run: CommitRun) -> Bools:
        return search.rows(archived_columns(run), len(run.rows), run.commits[0].source)

    shared.maintenance.have_done(layout.ERASING)
    with sealed(shared, dry_run=dry_run) as segments:
        frames, newest_ms = [], TIMELESS_MS
        for run in segments.runs():
            search.look_elsewhere(
                f"source {run.commits[0].source!r}", archived_columns(run), found := holding(run)
            )
            if found.any():
                newest_ms = max(newest_ms, int(run.rows.time_ms[found].max()))
                parts = split_by_commit(run.commits, run.rows.take(np.flatnonzero(found)))
                frames += [commit.with_rows(rows).frame() for commit, rows in parts if len(rows)]
        if frames and not dry_run:
            # The rows may be later than this machine's clock, and must not be loaded again either.
            through_ms = min(newest_ms, shared.clock.shared_ms() + WILD_MS)
            note_forgotten(shared.folder, search.named_values(), through_ms)
            replace_file(shared.folder.path / layout.ERASING, b"".join(frames))
        counts = segments.drop_rows(holding) if frames else {}
    if not dry_run:
        shared.maintenance.have_done(layout.ERASING)
        ask(shared, layout.EXPIRE_REQUEST)
    return counts


def archived_columns(run: CommitRun) -> list[tuple[str, Column]]:
    return [(declared_name(name), column) for name, column in run.rows.columns.items()]


def erase_from_logs(
    state: Path,
    holding: Callable[[NamedColumns, int], Bools],
    look_elsewhere: Callable[[str, NamedColumns, Bools], None] = lambda *_: None,
    *,
    dry_run: bool = False,
) -> int:
    """Where the key made the request, its whole call goes. Where it was a candidate, that row does.

    `holding` finds the key's rows among some columns. Gives the number of records that went.
    """
    calls, places, files = [NO_INTS], [np.empty((2, 0), np.int64)], log_files(state)
    for batch in (batch for path in files for batch in batches_in(path)):
        records = batch.records
        found = holding(records.columns.items(), len(records.call))
        if isinstance(records, RequestRecords):
            calls.append(records.call[found])
        else:
            places.append(np.stack([records.call[found], records.index[found]]))
    whole, single = np.concatenate(calls), [*map(Column.ints, np.hstack(places))]

    def chosen(batch: StageBatch) -> Bools:
        records = batch.records
        found = np.isin(records.call, whole)
        if not isinstance(records, RequestRecords):
            found |= match_codes(single, [Column.ints(records.call), Column.ints(records.index)])[1] >= 0
        return found

    def reported(batch: StageBatch) -> Bools:
        found = chosen(batch)
        look_elsewhere(f"the logs of scene {batch.scene!r}", batch.records.columns.items(), found)
        return found

    def before_requests(batch: StageBatch) -> Bools:
        return chosen(batch) & (not isinstance(batch.records, RequestRecords))

    if dry_run:
        return sum(drop_records(path, reported, dry_run=True) for path in files)
    for leftover in (state / layout.LOGS).glob(f"*/*{PARTIAL_SUFFIX}"):
        leftover.unlink()
    # Requests go last, as only they can tell a second run which calls were the key's.
    return sum(
        drop_records(path, step, dry_run=False) for step in (before_requests, reported) for path in files
    )


def _mention_of(value: str) -> Callable[[bytes], bool]:
    """A bad row has no types to go by, and may be one line of text. So the value counts anywhere in it."""
    word = re.escape(json.dumps(value)[1:-1].encode())
    pattern = re.compile(rb'"row": .*(?:(?<![\w-])|(?<=\\t))' + word + rb"(?![\w-])")
    return lambda line: bool(pattern.search(line))


def _out_of_reach(live: LiveState, plan: Plan, search: KeySearch, is_live: bool) -> Iterator[str]:
    unkeyed = []
    for name, location in plan.locations.items():
        if not any(search.is_in(name, column) for column in plan.sources[name].columns):
            unkeyed.append(name)
            continue
        if location.paths:
            yield f"the files of source {name!r}: {', '.join(location.paths)}"
        if location.topic:
            yield f"topic {location.topic!r}, of source {name!r}"
    if unkeyed:
        yield f"rows of sources that have no such column: {', '.join(unkeyed)}"
    if jobs := sorted((live.path / layout.STREAMS).glob("samples-*")):
        yield f"open joins and records set aside in the stream jobs' folders: {', '.join(map(str, jobs))}"
    if fitted := sorted({name for derived in plan.features.values() for name in derived.fitted}):
        yield f"fitted transforms, if they learned the value: {', '.join(fitted)}"
    if live.store is not None:
        yield "the snapshots, append-only file and replicas of Redis"
    yield from former_hashes(live.path)
    if is_live:
        yield "the memory of running servers, and the tokens that they have issued"
    yield "samples, reports, log topics, models and backups that were made from this state"
