"""What `gc` has freed from the archive, so that no plan that needs those rows is served without them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import asdict, dataclass, field
from itertools import chain

import numpy as np

from skewless.errors import StateError
from skewless.feature_defs.plan import Plan
from skewless.online.archive import Archive
from skewless.online.state_folder import StateFolder
from skewless.online.writing.catalog import in_chunks, lifetime_ms
from skewless.pipelines.records import layout
from skewless.pipelines.records.commits import runs_of
from skewless.pipelines.source_rows import ALWAYS
from skewless.pipelines.specs import DAY_MS, Group, Source


@dataclass
class FreedRows:
    """What is gone of one source.

    Each of the `periods` is its first and last millisecond, the time of its newest freed row, and how many
    rows the archive had in it. A table still has its latest rows under each of the `keys`.
    """

    periods: list[list[int]] = field(default_factory=list)
    keys: list[list[str]] = field(default_factory=list)

    def note_day(self, day: int, newest_ms: int, rows: int) -> None:
        bounds = [day * DAY_MS, (day + 1) * DAY_MS - 1]
        known = next((period for period in self.periods if period[:2] == bounds), None)
        if known is None:
            self.periods.append([*bounds, newest_ms, rows])
        else:
            known[2:] = max(known[2], newest_ms), max(known[3], rows)


def key_meanings(leaf: Source, key: Iterable[str]) -> list[str]:
    return sorted(leaf.column_meanings[column] for column in key)


class FreedHistory:
    """`sources` goes by the meaning of a source's rows. Change it only under the upkeep lock."""

    def __init__(self, folder: StateFolder) -> None:
        self._folder = folder
        # Release 0.1.0 noted only the time of the newest freed event, so that one stands for them all.
        self.sources = {
            meaning: FreedRows([[noted, noted, noted, 1]]) if isinstance(noted, int) else FreedRows(**noted)
            for meaning, noted in folder.read_notes(layout.TRIMMED).items()
            if noted != ALWAYS
        }

    def save(self) -> None:
        self._folder.write_notes(layout.TRIMMED, {of: asdict(freed) for of, freed in self.sources.items()})

    def require(self, plan: Plan, archive: Archive, through: int, now_ms: int) -> None:
        """Raises `StateError` unless the commits up to `through` have all that the plan needs at `now_ms`."""
        for group, leaf, freed in self._concerning(plan):
            if leaf.kind == "table":
                key = set(key_meanings(leaf, group.key))
                is_whole, what = any(map(key.issubset, freed.keys)), "rows that it needs"
            else:
                short = _short_periods(_covered(freed, group, now_ms), leaf, archive, through)
                is_whole, what = not short, f"events that its windows cover, on {_days(short)}"
            if not is_whole:
                raise StateError(
                    f"group {group.name!r} cannot be served: `gc` has freed {what}. Load the files of source "
                    f"{leaf.name!r} with `skewless materialize` or `skewless apply`. If no files have them, "
                    "`skewless apply --accept-missing-history` serves the plan without them"
                )

    def note_loaded(self, leaves: Collection[Source], archive: Archive, through: int) -> None:
        """Strikes off what the files of these sources have brought back."""
        for leaf in leaves:
            if (freed := self.sources.get(leaf.row_meaning)) is not None:
                short = [] if leaf.kind == "table" else _short_periods(freed.periods, leaf, archive, through)
                freed.periods = short
                if not short:
                    del self.sources[leaf.row_meaning]

    def waive(self, plan: Plan, now_ms: int) -> None:
        """Strikes off what the plan needs, as the user has chosen to do without it."""
        for group, leaf, freed in self._concerning(plan):
            if leaf.kind == "table":
                freed.keys.append(key_meanings(leaf, group.key))
            else:
                covered = _covered(freed, group, now_ms)
                freed.periods = [period for period in freed.periods if period not in covered]

    def _concerning(self, plan: Plan) -> Iterator[tuple[Group, Source, FreedRows]]:
        for group in plan.groups.values():
            for leaf in group.source.leaves:
                if leaf.row_meaning in self.sources:
                    yield group, leaf, self.sources[leaf.row_meaning]


def _covered(freed: FreedRows, group: Group, now_ms: int) -> list[list[int]]:
    return [period for period in freed.periods if period[2] > now_ms - lifetime_ms(group)]


def _short_periods(periods: list[list[int]], leaf: Source, archive: Archive, through: int) -> list[list[int]]:
    """Those in which the archive has fewer of the source's rows than it once had."""
    if not periods:
        return []
    first_ms, last_ms, _, wanted = np.array(periods).T
    found = np.zeros_like(wanted)
    own = (c for c in archive.commits(0, through) if c.is_of(leaf) and c.note.newest_ms >= first_ms.min())
    for run in chain.from_iterable(map(runs_of, in_chunks(own))):
        times = np.sort(run.rows.time_ms)
        found += times.searchsorted(last_ms, "right") - times.searchsorted(first_ms)
    return [period for period, is_short in zip(periods, found < wanted, strict=True) if is_short]


def _days(periods: list[list[int]]) -> str:
    days = sorted({str(np.datetime64(period[0] // DAY_MS, "D")) for period in periods})
    return " and ".join(days) if len(days) < 3 else f"{len(days)} days from {days[0]} to {days[-1]}"
