"""Picks the snapshots that are in force for some request in a range of time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from skewless.offline.engines import ScanSpec, Span, SplitInput
from skewless.offline.snapshots.exports import Exports
from skewless.offline.snapshots.half_written import MARKER
from skewless.offline.snapshots.survey import Opener, Snapshot, survey
from skewless.pipelines.intake.values import iso_time
from skewless.pipelines.specs import DAY_MS, Source

_LOOKBACKS_MS = (2 * DAY_MS, 16 * DAY_MS, 70 * DAY_MS)
"""How far before its requests a job looks for the snapshot in force, each in turn, before it looks at all."""
_LEAST_ROWS_LOST = 50
"""A small table often loses most of its rows, so fewer lost rows than these are no sign of a failure."""


class ChosenSnapshots(NamedTuple):
    """The snapshots to read in order of time, an input that has all their rows, and what was left out."""

    snapshots: list[Snapshot]
    input: SplitInput
    warnings: list[str]


def choose_snapshots(leaf: Source, open_rows: Opener, spec: ScanSpec, max_shrink: float) -> ChosenSnapshots:
    """Finds the snapshots for requests at the times of `spec.span`, and opens them.

    Raises `InputError` if all are half written, or if the source's times are not those of snapshots.
    """
    requests, exports = spec.span, Exports(leaf)
    lookbacks_ms, looks_ahead = [leaf.delay_ms + lookback_ms for lookback_ms in _LOOKBACKS_MS], False
    while True:
        window = requests.widened(lookbacks_ms[0] if lookbacks_ms else None, None if looks_ahead else 0)
        found, faulty_origins = survey(leaf, open_rows, exports, window)
        too_small = _too_small(found, max_shrink)
        usable = _ever_in_force([one for one in found if one.time_ms not in too_small])
        first = max(
            (n for n, one in enumerate(usable) if one.usable_from_ms <= requests.first_ms), default=None
        )
        # A snapshot's size is judged by the one before it and the one after it.
        if window.first_ms > Span().first_ms and (first is None or _needs_earlier(found, usable[first])):
            lookbacks_ms.pop(0)
        elif window.last_ms < Span().last_ms and found and found[-1].time_ms in too_small:
            looks_ahead = True
        else:
            break
    chosen = [one for one in usable[first:] if one.usable_from_ms <= requests.last_ms]
    since = Span(chosen[0].time_ms if first is not None else window.first_ms, requests.last_ms)
    causes = {
        export.label: cause
        for export, cause in exports.half_written.items()
        if export.time_ms is None or since.first_ms <= export.time_ms <= since.last_ms
    }
    causes |= {
        f"that of {iso_time(ms)}": cause for ms, cause in too_small.items() if since[0] <= ms <= since[1]
    }
    # A file with no readable time is read too, so that its rows are reported as bad.
    unplaced = faulty_origins.difference(*(one.origins for one in found))
    labels = unplaced.union(*(one.origins for one in chosen))
    given = open_rows(replace(spec, span=since, choose_files=partial(exports.labelled, labels)))
    warnings = [f"source {leaf.name!r}: a snapshot is not used: {name} {why}" for name, why in causes.items()]
    return ChosenSnapshots(chosen, given, warnings)


def _needs_earlier(found: Sequence[Snapshot], first: Snapshot) -> bool:
    return first is found[0] and not _is_vouched_for(first)


def _is_vouched_for(snapshot: Snapshot) -> bool:
    return bool(snapshot.exports) and all(export.is_marked_whole for export in snapshot.exports)


def _too_small(snapshots: Sequence[Snapshot], max_shrink: float) -> dict[int, str]:
    """Finds the snapshots that are far smaller than the one before, by time, and says how much.

    A marker shows that the table has really shrunk, and so does a next snapshot that is as small.
    """
    found, least_share = {}, 1 - max_shrink
    for number, own in enumerate(snapshots[1:], 1):
        before, after = snapshots[number - 1].rows, [one.rows for one in snapshots[number + 1 : number + 2]]
        has_shrunk = own.rows < least_share * before and (
            before - own.rows >= _LEAST_ROWS_LOST or not own.rows
        )
        stays_small = any(min(rows, own.rows) >= least_share * max(rows, own.rows) for rows in after)
        if has_shrunk and not stays_small and not _is_vouched_for(own):
            found[own.time_ms] = (
                f"has {own.rows:,} rows after {before:,}, so it seems half written. If it is whole, put a "
                f"{MARKER} file in its folder, or raise `max_shrink`"
            )
    return found


def _ever_in_force(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Leaves out each snapshot that arrives after a newer one."""
    kept: list[Snapshot] = []
    for snapshot in reversed(snapshots):
        if not kept or snapshot.usable_from_ms <= kept[-1].usable_from_ms:
            kept.append(snapshot)
    return kept[::-1]
