"""The frozen definitions that the engine runs. `feature_defs` compiles YAML into them.

They hold only what decides a feature's value. Owners, descriptions, paths and line numbers stay in the Plan.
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
"""The default limit on the events, categories or distinct values that one key may have in a window."""

MEMBER = "_member"
"""The column that names the source of each row in a union of snapshots."""

Stage = Literal["request", "rank_win", "impression"]
"""The point at which a group's features are joined to a sample."""
TimeUnit = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True)
class Field:
    """A value that is read from a raw row. `path` is a column's name, with dots for a nested one.

    With `presence_only`, the value may be anything, even an object, and reads as true unless it is null.
    """

    path: str
    type: DataType
    presence_only: bool = False


@dataclass(frozen=True)
class TimeColumn:
    """Says how to read a time. `column` names a declared column, or else a field of the raw row."""

    column: str
    unit: TimeUnit | None = None
    format: str | None = None
    zone: str = "UTC"


@dataclass(frozen=True)
class SourceColumn:
    """A declared column, which is read from `path` or computed by `expr`. A timestamp is read as `time` says.

    An `optional` column may be missing from the data altogether. That flag is not fingerprinted.
    """

    type: DataType
    path: str | None = None
    expr: Expr | None = None
    time: TimeColumn | None = None
    optional: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class SnapshotRules:
    """Marks a table that comes as whole snapshots, and says which changes between them its groups need.

    `keys` are the keys of those groups, and `expires` says that one of them has a `ttl`. The `ignored`
    columns only give a snapshot's time or arrival, so a new value in them is no change.
    """

    keys: tuple[tuple[str, ...], ...] = ()
    expires: bool = False
    ignored: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """Says how raw rows become typed rows with an event time and an arrival time.

    `columns` are in dependency order, and include those of `id`. `fields` are the undeclared raw values that
    its expressions use, by the name that they use. A union has `members`, and only the columns that they all
    share. The rows of a table with `snapshots` are the changes between those.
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
    snapshots: SnapshotRules | None = None

    @property
    def types(self) -> dict[str, DataType]:
        return {name: column.type for name, column in self.columns.items()}

    @property
    def leaves(self) -> tuple[Source, ...]:
        """The sources that rows are really read from: a union's members, or else the source itself."""
        return self.members or (self,)

    @property
    def is_timeless(self) -> bool:
        """Whether it is a table with no `time`, whose rows count for every request."""
        return self.kind == "table" and self.leaves[0].time is None

    @property
    def declared_kind(self) -> str:
        """Its kind as users know it: events, table or snapshots."""
        return "snapshots" if self.leaves[0].snapshots else self.kind

    @cached_property
    def rows_fingerprint(self) -> str:
        """A fingerprint of all that decides which rows the source has, and their times and ids."""
        return fingerprint(self.narrowed(()))

    @cached_property
    def column_fingerprints(self) -> dict[str, str]:
        """A fingerprint of each column's whole definition."""
        parts = {name: self._with_only(self.with_inputs([name])) for name in self.columns}
        return {name: fingerprint(part.columns, part.fields) for name, part in parts.items()}

    def with_inputs(self, names: Iterable[str]) -> set[str]:
        """Returns the names, plus every column and raw field that they are computed from."""
        needed = set(names)
        for name, column in reversed(list(self.columns.items())):
            if name in needed:
                needed.update(names_in(column.expr))
        return needed

    def narrowed(self, names: Iterable[str]) -> Source:
        """Returns the source with only the named columns, their inputs, and what decides its rows.

        Features fingerprint this, so that declaring an unrelated column does not change their fingerprints.
        """
        names = self.columns if self.snapshots else names  # A change to any column makes a row.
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
    """A sliding window. For a request at time t it covers `floor((t - length) / step) * step <= time < t`.

    A `length_ms` of None covers all time before t. `aggregation.windows.window_edges` applies this rule.
    """

    length_ms: int | None
    step_ms: int = 1


@dataclass(frozen=True)
class Aggregation:
    """A stored feature that is one aggregate over one window. `options` are its extra keys, such as `k`.

    A sequence is several features whose lists line up. For each of them, `aligned` holds all of the
    sequence's columns, and `of` is its own column, or None for the events' ages.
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
    """A stored feature that is one column of a table's latest row."""

    column: str
    type: DataType


@dataclass(frozen=True)
class Group:
    """A feature group: the stored features of one source under one entity key.

    `key` names the source's key columns. `bindings` names, for each of them, the scene's column or feature
    that supplies its value. With `ids_as_versions`, a table's ids that are text break ties as versions do,
    with 9 before 10. Without it they go by their bytes, as in the states that older plans built.
    """

    name: str
    source: Source
    key: tuple[str, ...]
    bindings: tuple[str, ...]
    features: Mapping[str, Aggregation | Lookup]
    ttl_ms: int | None = None
    ids_as_versions: bool = False

    @property
    def version_rules(self) -> tuple[object, ...]:
        """What decides which version of a row counts, as fingerprints hold it."""
        return (self.ttl_ms, "ids as versions") if self.ids_as_versions else (self.ttl_ms,)

    def columns_read(self, feature: str) -> list[str]:
        """Returns the source's columns that the feature uses, including the key."""
        spec = self.features[feature]
        if isinstance(spec, Lookup):
            return [*self.key, spec.column]
        return [*self.key, *names_in(spec.of, spec.where, spec.by, *spec.aligned)]

    @cached_property
    def stored_source(self) -> Source:
        """The part of the source that the group's stored state depends on.

        That is all of a table, since any of its columns may break a tie between two rows.
        """
        if self.source.kind == "table":
            return self.source
        return self.source.narrowed(
            [*self.key, *(n for name in self.features for n in self.columns_read(name))]
        )


@dataclass(frozen=True)
class GroupRead:
    """The features that one scene reads from one group, and the stage at which they are joined.

    If the scene binds a list to a key column, `list_binding` names that list, and each feature is a list with
    one value for each of its elements.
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
    """Says where a scene's impressions come from, and how soon after a win they must occur.

    `request_time` is the source's column that holds the request's time, if it has one.
    """

    source: Source
    within_ms: int
    early_ms: int = 0
    keep: tuple[str, ...] = ()
    request_time: str | None = None


@dataclass(frozen=True)
class Label:
    """Says how one label of a sample is computed.

    With a `source`, the label comes from the events that `match` the impression within `within_ms`. An empty
    `match` means `request_id` and the candidate's key. With no `agg`, the label is 1 if there is such an
    event, and otherwise 0. With no `source`, the label is the expression `of` over the impression's own
    columns.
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
    """Negative sampling: of the samples in which `label` is negative, the share `rate` is kept."""

    label: str
    rate: float


@dataclass(frozen=True)
class Scene:
    """One place where a model ranks candidates, such as a feed.

    `features` are what it serves, in order. `reads` and `derived` are the stored and derived features that
    those need. `derived` and `labels` are in dependency order.

    `across` names the derived features whose outermost operator looks across a request's candidates; the
    compiler ensures that such an operator appears nowhere else. `audit` is the share of requests whose
    features are logged in full. If `degrades` is set, the scene serves empty values when the store does not
    answer.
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
        """Returns the types of the stored features that are joined at `stage`."""
        return {name: type for read in self.reads if read.stage == stage for name, type in read.types.items()}

    @property
    def logged_per_request(self) -> dict[str, DataType]:
        """The columns and features that the stage log records once for each request."""
        return {**self.request, **self.stored_at("request")}

    @property
    def logged_per_winner(self) -> dict[str, DataType]:
        """The columns and features that are logged for each winner, as they cannot be rebuilt later.

        The ranker's own `win` values are logged beside these.
        """
        across = {name: self.derived[name].type for name in self.across}
        return {**self.candidate, **self.stored_at("rank_win"), **across}
