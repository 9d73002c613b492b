"""The frozen records that the engine runs. `feature_defs` compiles YAML into them.

They hold meaning only: owners, descriptions, file paths and line numbers stay in the Plan.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from skewless.pipelines.columns import DataType, list_of
from skewless.pipelines.specs.expressions import Expr, Scalar, names_in
from skewless.pipelines.specs.fingerprints import fingerprint

DAY_MS = 86_400_000
DEFAULT_CAP = 1_000_000

Stage = Literal["request", "rank_win", "impression"]
TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class Field:
    """A value read from a raw row. `path` is a column's name, or names joined by dots for a nested one.

    `presence_only` takes a value of any kind, even an object, and reads it as true unless it is null.
    """

    path: str
    type: DataType
    presence_only: bool = False


@dataclass(frozen=True)
class TimeColumn:
    """How to read a time. `column` is a declared column or else a field of the raw row."""

    column: str
    unit: TimeUnit | None = None
    format: str | None = None
    zone: str = "UTC"


@dataclass(frozen=True)
class SourceColumn:
    """A declared column: read from `path`, or computed by `expr`. A timestamp is read as `time` says.

    One that is `optional` may be missing from all of the data. That is no part of its meaning.
    """

    type: DataType
    path: str | None = None
    expr: Expr | None = None
    time: TimeColumn | None = None
    optional: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Source:
    """How raw rows become typed rows with an event time and an arrival time.

    `columns` are in dependency order, and include those of `id`. `fields` are the undeclared raw values
    that expressions refer to, by the name that they use. A union has `members` and the columns they share.
    """

    name: str
    kind: Literal["events", "table"]
    columns: Mapping[str, SourceColumn]
    time: TimeColumn | None = None
    arrival: TimeColumn | None = None
    delay_ms: int = 0
    id: tuple[str, ...] = ()
    dedupe_ms: int = DAY_MS
    fields: Mapping[str, Field] = field(default_factory=dict)
    where: Expr | None = None
    explode: tuple[str, ...] = ()
    deleted: Expr | None = None
    members: tuple[Source, ...] = ()

    @property
    def types(self) -> dict[str, DataType]:
        return {name: column.type for name, column in self.columns.items()}

    @property
    def leaves(self) -> tuple[Source, ...]:
        """The sources that rows are read from and ingested into: a union's members, else itself."""
        return self.members or (self,)

    @property
    def is_timeless(self) -> bool:
        return self.kind == "table" and self.leaves[0].time is None

    @cached_property
    def rows_fingerprint(self) -> str:
        """A fingerprint of what decides which rows there are, and their times and ids."""
        return fingerprint(self.narrowed(()))

    @cached_property
    def column_fingerprints(self) -> dict[str, str]:
        """A fingerprint of each column's whole definition."""
        parts = {name: self._with_only(self.with_inputs([name])) for name in self.columns}
        return {name: fingerprint(part.columns, part.fields) for name, part in parts.items()}

    def with_inputs(self, names: Iterable[str]) -> set[str]:
        """The names, and every column and raw field that they are computed from."""
        needed = set(names)
        for name, column in reversed(list(self.columns.items())):
            if name in needed:
                needed.update(names_in(column.expr))
        return needed

    def narrowed(self, names: Iterable[str]) -> Source:
        """Just what decides the rows and those columns, so that declaring another changes no meaning."""
        times = [time.column for time in (self.time, self.arrival) if time is not None]
        used = self.with_inputs([*names, *times, *self.id, *names_in(self.where, self.deleted)])
        return replace(self._with_only(used), members=tuple(member.narrowed(used) for member in self.members))

    def _with_only(self, names: set[str]) -> Source:
        return replace(
            self,
            columns={name: column for name, column in self.columns.items() if name in names},
            fields={name: field for name, field in self.fields.items() if name in names},
        )


@dataclass(frozen=True)
class Window:
    """Covers `floor((t - length) / step) * step <= time < t`. With no length it has no old end."""

    length_ms: int | None
    step_ms: int = 1


@dataclass(frozen=True)
class Aggregation:
    """One aggregate over one window. `options` are the aggregate's own keys, such as `k`.

    In a sequence, `aligned` holds all of its columns, and `of` is one of them, or None for the events' ages.
    """

    function: str
    type: DataType
    window: Window
    of: Expr | None = None
    where: Expr | None = None
    by: Expr | None = None
    aligned: tuple[Expr, ...] = ()
    options: Mapping[str, Scalar | tuple[Scalar, ...]] = field(default_factory=dict)
    cap: int = DEFAULT_CAP


@dataclass(frozen=True)
class Lookup:
    """One column of a table's latest row."""

    column: str
    type: DataType


@dataclass(frozen=True)
class Group:
    """Stored features of one source and one key.

    `key` names the source's columns, and `bindings` what the scene supplies for each of them.
    """

    name: str
    source: Source
    key: tuple[str, ...]
    bindings: tuple[str, ...]
    features: Mapping[str, Aggregation | Lookup]
    ttl_ms: int | None = None

    def columns_read(self, feature: str) -> list[str]:
        """The source's columns that the feature names, and the key."""
        spec = self.features[feature]
        if isinstance(spec, Lookup):
            return [*self.key, spec.column]
        return [*self.key, *names_in(spec.of, spec.where, spec.by, *spec.aligned)]

    @cached_property
    def stored_source(self) -> Source:
        """As much of the source as the group's state depends on. Any column of a table may break a tie."""
        if self.source.kind == "table":
            return self.source
        return self.source.narrowed(
            [*self.key, *(n for name in self.features for n in self.columns_read(name))]
        )


@dataclass(frozen=True)
class GroupRead:
    """The features that one scene needs of one group, and the stage at which they are joined.

    Where the scene binds a list to a key column, `list_binding` names it and each feature is a list.
    """

    group: Group
    features: tuple[str, ...]
    stage: Stage
    list_binding: str | None = None

    @property
    def types(self) -> dict[str, DataType]:
        types = {name: self.group.features[name].type for name in self.features}
        return {name: list_of(type) for name, type in types.items()} if self.list_binding else types


@dataclass(frozen=True)
class Impressions:
    """`request_time` is the source's column that holds the request's time, if it has one."""

    source: Source
    within_ms: int
    early_ms: int = 0
    keep: tuple[str, ...] = ()
    request_time: str | None = None


@dataclass(frozen=True)
class Label:
    """With no `source`, the label is `of`, over the impression's own columns.

    An empty `match` means `request_id` and the candidate's key. With no `agg` the label is 0 or 1.
    """

    type: DataType
    source: Source | None = None
    within_ms: int = 0
    early_ms: int = 0
    match: tuple[str, ...] = ()
    after: str | None = None
    where: Expr | None = None
    agg: str | None = None
    of: Expr | None = None


@dataclass(frozen=True)
class Negatives:
    label: str
    rate: float


@dataclass(frozen=True)
class Scene:
    """One place where a model ranks.

    `features` are what it serves, in order. `reads` and `derived` are all that those need and no more;
    `derived` and `labels` are in dependency order. `across` names the derived features whose outermost
    operator looks across a request's candidates; no such operator stands anywhere else. One that
    `degrades` serves empty values when the store does not answer.
    """

    name: str
    request: Mapping[str, DataType]
    candidate: Mapping[str, DataType]
    key: tuple[str, ...]
    features: Mapping[str, DataType]
    reads: tuple[GroupRead, ...] = ()
    derived: Mapping[str, Expr] = field(default_factory=dict)
    across: tuple[str, ...] = ()
    win: Mapping[str, DataType] = field(default_factory=dict)
    impressions: Impressions | None = None
    labels: Mapping[str, Label] = field(default_factory=dict)
    negatives: Negatives | None = None
    audit: float = 0.01
    degrades: bool = False

    @property
    def columns(self) -> dict[str, DataType]:
        return {**self.request, **self.candidate}

    def stored_at(self, stage: Stage) -> dict[str, DataType]:
        """The stored features that are joined at `stage`."""
        return {name: type for read in self.reads if read.stage == stage for name, type in read.types.items()}

    @property
    def logged_per_request(self) -> dict[str, DataType]:
        return {**self.request, **self.stored_at("request")}

    @property
    def logged_per_winner(self) -> dict[str, DataType]:
        """What was served and cannot be had later. The ranker's own `win` values are logged beside it."""
        across = {name: self.derived[name].type for name in self.across}
        return {**self.candidate, **self.stored_at("rank_win"), **across}
