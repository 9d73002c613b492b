"""`forget`: erases a key from the archive, the store, the stage logs and the quarantine."""

import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.jobs.admin.changes.key_search import KeySearch
from skewless.jobs.admin.live_state import lock_live_state
from skewless.offline.lookup import StateReader
from skewless.online.commit_log import declared_columns, split_by_commit
from skewless.online.lifecycle import LockedState, OpenState
from skewless.online.stage_logs import erase_from_logs
from skewless.online.state import ForgottenFile, Quarantine
from skewless.pipelines.formats.archive import CommitRun
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import TIMELESS_MS

_FLUSH_S = 2.0  # By then a server has written the records that it held when this began.


@dataclass
class Forgotten:
    """What `forget` erased. `archive_rows` is by source. `not_reached` says where the key may remain."""

    columns: list[str]
    archive_rows: dict[str, int] = field(default_factory=dict)
    log_records: int = 0
    quarantine_rows: int = 0
    not_reached: list[str] = field(default_factory=list)


def forget(
    state: Path, column: str, value: str, *, store: str | None = None, dry_run: bool = False
) -> Forgotten:
    """Erases the rows in which `column` has `value`. If it is killed, running it again finishes the work."""
    started = time.monotonic()
    with lock_live_state(state, store) as locked:
        plans = StateReader(locked.path).plans()
        search, is_live = KeySearch(plans, column, value), bool(locked.folder.plans_in_use())
        forgotten = Forgotten(sorted(search.names))
        if not dry_run:
            ForgottenFile(locked.folder).add(search.named_values(), wall_clock_ms())
        with locked.open() as opened:
            forgotten.archive_rows = _from_archive_and_store(opened, search, dry_run)
        if not dry_run:
            locked.discard_unused_embedded_store()
        if is_live and not dry_run:
            time.sleep(max(started + _FLUSH_S - time.monotonic(), 0))
        forgotten.log_records = erase_from_logs(
            locked.path, search.rows, search.count_other_mentions, dry_run=dry_run
        )
        forgotten.quarantine_rows = Quarantine(locked.folder).drop(_mention_of(value), dry_run=dry_run)
        forgotten.not_reached = [*search.other_mentions(), *_out_of_reach(locked, search, is_live)]
    return forgotten


def _from_archive_and_store(opened: OpenState, search: KeySearch, dry_run: bool) -> dict[str, int]:
    """Returns the number of rows erased, by source.

    The rows are scheduled for erasure from the store before they leave the archive, so that no kill can leave
    them in the store with no record of their keys.
    """

    def rows_of_key(run: CommitRun) -> Bools:
        return search.rows(declared_columns(run), len(run.rows), run.commits[0].source)

    opened.finish_erasure()
    with opened.rewriting_archive(dry_run=dry_run) as segments:
        erased, newest_ms = [], TIMELESS_MS
        for run in segments.runs():
            search.count_other_mentions(
                f"source {run.commits[0].source!r}", declared_columns(run), found := rows_of_key(run)
            )
            if found.any():
                newest_ms = max(newest_ms, int(run.rows.time_ms[found].max()))
                parts = split_by_commit(run.commits, run.rows.take(np.flatnonzero(found)))
                erased += [commit.with_rows(rows) for commit, rows in parts if len(rows)]
        if erased and not dry_run:
            # The rows may be later than this machine's clock, and must not be loaded again either.
            through_ms = min(newest_ms, opened.clock.latest_credible_ms())
            opened.forgotten.add(search.named_values(), through_ms)
            opened.schedule_erasure(erased)
        counts = segments.drop_rows(rows_of_key) if erased else {}
    if not dry_run:
        opened.finish_erasure()
        opened.expire_and_purge()
    return counts


def _mention_of(value: str) -> Callable[[bytes], bool]:
    """Makes a test for a quarantined line. A bad row has no columns, so the value counts anywhere in it."""
    word = re.escape(json.dumps(value)[1:-1].encode())
    pattern = re.compile(rb'"row": .*(?:(?<![\w-])|(?<=\\t))' + word + rb"(?![\w-])")
    return lambda line: bool(pattern.search(line))


def _out_of_reach(locked: LockedState, search: KeySearch, is_live: bool) -> Iterator[str]:
    """Yields the places that may hold the key and that `forget` cannot change."""
    plan, unkeyed = locked.live_plan, []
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
    if jobs := sorted((locked.path / layout.STREAMS).glob("samples-*")):
        yield f"open joins and records set aside in the stream jobs' folders: {', '.join(map(str, jobs))}"
    if fitted := sorted({name for derived in plan.features.values() for name in derived.fitted}):
        yield f"fitted transforms, if they learned the value: {', '.join(fitted)}"
    if locked.store is not None:
        yield "the snapshots, append-only file and replicas of Redis"
    yield from locked.former_hashes()
    if is_live:
        yield "the memory of running servers, and the tokens that they have issued"
    yield "samples, reports, log topics, models and backups that were made from this state"
