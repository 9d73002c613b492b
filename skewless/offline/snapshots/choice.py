"""Picks the snapshots that are in force for some request in a range of time."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from skewless.offline.engines import FOREVER_MS, ScanSpec, Span, SplitInput
from skewless.offline.snapshots.exports import Exports
from skewless.offline.snapshots.sizes import too_small
from skewless.offline.snapshots.survey import Opener, Snapshot, survey
from skewless.pipelines.specs import DAY_MS, Source

_LOOKBACKS_MS = (2 * DAY_MS, 16 * DAY_MS, 70 * DAY_MS)
"""How far before its requests a job looks for the snapshot in force, each in turn, before it looks at all."""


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
        small = too_small(found, max_shrink)
        usable = _ever_in_force([one for one in found if one not in small])
        first = next((one for one in reversed(usable) if one.usable_from_ms <= requests.first_ms), None)
        # A snapshot's size is judged by the one before it and the one after it.
        needs_earlier = first is None or (first.is_oldest and not first.is_marked_whole)
        if needs_earlier and window.first_ms > -FOREVER_MS:
            lookbacks_ms.pop(0)
        elif found and found[-1] in small and window.last_ms < FOREVER_MS:
            looks_ahead = True
        else:
            break
    needed = Span(first.time_ms if first else window.first_ms, requests.last_ms)
    chosen = [
        one for one in usable if needed.first_ms <= one.time_ms and one.usable_from_ms <= needed.last_ms
    ]
    # A file with no readable time is read too, so that its rows are reported as bad.
    unplaced = faulty_origins.difference(*(one.origins for one in found))
    labels = unplaced.union(*(one.origins for one in chosen))
    given = open_rows(replace(spec, span=needed, choose_files=partial(exports.labelled, labels)))
    warnings = [
        not_used(leaf, one.label, cause)
        for causes in (exports.half_written, small)
        for one, cause in causes.items()
        if one.time_ms is None or needed.first_ms <= one.time_ms <= needed.last_ms
    ]
    return ChosenSnapshots(chosen, given, warnings)


def not_used(leaf: Source, label: str, cause: str) -> str:
    """Words the warning about a snapshot that is left out."""
    return f"source {leaf.name!r}: a snapshot is not used: {label} {cause}"


def _ever_in_force(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Leaves out each snapshot that arrives after a newer one."""
    kept: list[Snapshot] = []
    for snapshot in reversed(snapshots):
        if not kept or snapshot.usable_from_ms <= kept[-1].usable_from_ms:
            kept.append(snapshot)
    return kept[::-1]
