"""The past rows of a plan's sources, from their files or from tables given in their place."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path

from skewless.errors import InputError
from skewless.feature_defs.plan import Plan
from skewless.files import Place, write_text
from skewless.offline.io.readers import read_batches
from skewless.offline.lookup.point_in_time import RemoteRows, Stored
from skewless.pipelines.formats.state_folder import quarantine_lines
from skewless.pipelines.intake import RawBatch, batch_of, deduplicated, paths_read, table_keys, whole_source
from skewless.pipelines.intake.values import BadRow
from skewless.pipelines.specs import Source, SourceRows


def bad_rows_warning(source: str, count: int, first: BadRow, quarantine: Place | None) -> str:
    kept = f"; all are in {quarantine}" if quarantine else ""
    return f"source {source!r}: bad rows left out: {count:,}, such as {first}{kept}"


class History:
    """Reads each source once, when it is first needed.

    Bad rows that a source allows are counted in `bad_rows`, and written to the `quarantine` folder.
    """

    is_whole = True
    """False in one part of a partitioned job, where only `stored` reaches the sources."""

    def __init__(
        self, plan: Plan, tables: Mapping[str, object] | None = None, quarantine: Place | Path | None = None
    ) -> None:
        self._plan, self._tables = plan, dict(tables or {})
        self._quarantine = None if quarantine is None else Place.of(quarantine)
        for name in self._tables:
            if members := plan.source(name).members:
                listed = ", ".join(member.name for member in members)
                raise InputError(f"source {name!r} is a union; give the rows of its members: {listed}")
        self._added: dict[str, set[str]] = {}
        self._as_read: dict[str, SourceRows] = {}
        self._counted: dict[str, SourceRows] = {}
        self.bad_rows: dict[str, int] = {}
        self.warnings: list[str] = []

    @property
    def stored(self) -> Stored:
        return self.rows

    def arrived_elsewhere(self, served: Plan) -> RemoteRows | None:
        """In one part of a job, what stands in for `ArrivedRows`."""
        return None

    def under(self, plan: Plan) -> "History":
        """The same files and tables, read as another plan declares them."""
        tables = {name: table for name, table in self._tables.items() if name in plan.locations}
        return History(replace(plan, locations={**plan.locations, **self._plan.locations}), tables)

    def allow_for(self, older: Iterable[Plan]) -> None:
        """A column that one of these plans had yet to declare becomes optional: the files may be as old."""
        for then in (source for plan in older for source in plan.sources.values()):
            if (now := self._plan.sources.get(then.name)) and now.rows_fingerprint == then.rows_fingerprint:
                self._added.setdefault(now.name, set()).update(now.columns.keys() - then.columns.keys())

    def lenient(self, leaf: Source) -> Source:
        """The source as its files are read, after `allow_for`."""
        added = self._added.get(leaf.name, set()) & leaf.columns.keys()
        optional = {name: replace(leaf.columns[name], optional=True) for name in added}
        return replace(leaf, columns={**leaf.columns, **optional})

    def has(self, leaf: Source) -> bool:
        return leaf.name in self._tables or bool(self._plan.locations[leaf.name].paths)

    def read(self, leaf: Source) -> SourceRows:
        """The good rows in file order, repeats included."""
        if leaf.name not in self._as_read:
            leaf = self.lenient(leaf)
            allowed, keys = (
                self._plan.locations[leaf.name].max_bad_rows,
                table_keys(leaf, self._plan.groups.values()),
            )
            intake = whole_source(leaf, self._batches(leaf), allowed, keys)
            self.warnings += intake.warnings
            self._set_aside(leaf.name, intake.bad)
            self._as_read[leaf.name] = intake.rows
        return self._as_read[leaf.name]

    def rows(self, source: Source) -> SourceRows:
        """The rows that count: without repeated events, and of all members if it is a union."""
        if source.name not in self._counted:
            if source.members:
                rows = SourceRows.concat(source, [self.rows(member) for member in source.members])
            else:
                rows = deduplicated(source, self.read(source))
            self._counted[source.name] = rows
        return self._counted[source.name]

    def _batches(self, leaf: Source) -> Iterable[RawBatch]:
        location = self._plan.locations[leaf.name]
        if leaf.name in self._tables:
            given = self._tables[leaf.name]
            if not isinstance(given, str | PathLike):
                batch = batch_of(given)
                return [replace(batch, origin="the rows given for it", decimal=location.decimal)]
            location = replace(location, paths=(fspath(given),))
        if not location.paths:
            raise InputError(f"source {leaf.name!r} has no `path`, and this job needs its history")
        return read_batches(location, paths_read(leaf))

    def _set_aside(self, source: str, bad: Sequence[BadRow]) -> None:
        file = None if self._quarantine is None else self._quarantine / f"{source}.jsonl"
        if not bad:
            if file:  # An earlier run's would now mislead.
                file.remove()
            return
        self.bad_rows[source] = len(bad)
        self.warnings.append(bad_rows_warning(source, len(bad), bad[0], file))
        if file:
            write_text(quarantine_lines(source, bad), file)
