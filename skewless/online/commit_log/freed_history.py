"""Records what `gc` has freed from the archive, so that no plan is served without rows that it needs."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict
from itertools import chain

import numpy as np

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.online.commit_log.archive import Archive, in_chunks
from skewless.online.state import StateFolder
from skewless.pipelines.formats.archive import FreedRows, decode_runs, freed_by_source
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import DAY_MS, Group, Source


def key_fingerprints(leaf: Source, key: Iterable[str]) -> list[str]:
    """The fingerprints of a key's columns, which identify the key whatever the plan."""
    return sorted(leaf.column_fingerprints[column] for column in key)


class FreedHistory:
    """The record of freed rows. Change it only while maintenance is paused.

    `sources` has what each source has lost, by the fingerprint of its rows.
    """

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        self.sources = freed_by_source(folder.read_notes(layout.TRIMMED))

    def save(self) -> None:
        self._folder.write_notes(layout.TRIMMED, {of: asdict(freed) for of, freed in self.sources.items()})

    def require(self, plan: Plan, archive: Archive, through: int, now_ms: int) -> None:
        """Raises `StateError` unless the commits up to `through` have all that the plan needs at `now_ms`."""
        for group, leaf, freed in self._affected_groups(plan):
            if leaf.kind == "table":
                key = set(key_fingerprints(leaf, group.key))
                is_whole, what = any(map(key.issubset, freed.keys)), "rows that it needs"
            else:
                short = _short_periods(freed.covered_by(group, now_ms), leaf, archive, through)
                is_whole, what = not short, f"events that its windows cover, on {_days(short)}"
            if not is_whole:
                raise StateError(
                    f"group {group.name!r} cannot be served: `gc` has freed {what}. Load the files of source "
                    f"{leaf.name!r} with `skewless materialize` or `skewless apply`. If no files have them, "
                    "`skewless apply --accept-missing-history` serves the plan without them"
                )

    def note_loaded(
        self, leaves: Collection[Source], archive: Archive, through: int, erased_ms: Mapping[str, list[Ints]]
    ) -> None:
        """Removes from the record the rows that a load of these sources has brought back.

        `erased_ms` has, by source, the times of the rows that the load left out because their key was
        forgotten.
        """
        for leaf in leaves:
            if (freed := self.sources.get(leaf.rows_fingerprint)) is not None:
                periods = [] if leaf.kind == "table" else freed.periods
                short = _short_periods(periods, leaf, archive, through, erased_ms.get(leaf.name, ()))
                freed.periods = short
                if not short:
                    del self.sources[leaf.rows_fingerprint]

    def waive(self, plan: Plan, now_ms: int) -> None:
        """Removes from the record the rows that the plan needs, because the user will do without them."""
        for group, leaf, freed in self._affected_groups(plan):
            if leaf.kind == "table":
                freed.keys.append(key_fingerprints(leaf, group.key))
            else:
                covered = freed.covered_by(group, now_ms)
                freed.periods = [period for period in freed.periods if period not in covered]

    def _affected_groups(self, plan: Plan) -> Iterator[tuple[Group, Source, FreedRows]]:
        """Yields each group of the plan with each of its sources that has lost rows."""
        for group in plan.groups.values():
            for leaf in group.source.leaves:
                if leaf.rows_fingerprint in self.sources:
                    yield group, leaf, self.sources[leaf.rows_fingerprint]


def _short_periods(
    periods: list[list[int]], leaf: Source, archive: Archive, through: int, also_ms: Iterable[Ints] = ()
) -> list[list[int]]:
    """The periods in which the archive, with the times `also_ms`, has fewer rows than it once had."""
    if not periods:
        return []
    first_ms, last_ms, _, wanted = np.array(periods).T
    found = np.zeros_like(wanted)
    own = (c for c in archive.commits(0, through) if c.is_of(leaf) and c.note.newest_ms >= first_ms.min())
    standing = archive.retractions(0, through).standing
    archived_ms = (run.rows.time_ms for chunk in in_chunks(own) for run in standing(decode_runs(chunk)))
    for times in map(np.sort, chain(archived_ms, also_ms)):
        found += times.searchsorted(last_ms, "right") - times.searchsorted(first_ms)
    return [period for period, is_short in zip(periods, found < wanted, strict=True) if is_short]


def _days(periods: list[list[int]]) -> str:
    days = sorted({str(np.datetime64(period[0] // DAY_MS, "D")) for period in periods})
    return " and ".join(days) if len(days) < 3 else f"{len(days)} days from {days[0]} to {days[-1]}"
