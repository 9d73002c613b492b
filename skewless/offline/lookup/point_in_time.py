"""A scene's features for many rows, each as of its own request time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from skewless.pipelines.aggregation.groups import GroupValues, read_as_of
from skewless.pipelines.columns import TIMESTAMP, Column, key_columns
from skewless.pipelines.execution import KeyedRead, SceneProgram
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import why_nothing_matched
from skewless.pipelines.resources import reserve
from skewless.pipelines.specs import REQUEST_TIME, Group, Scene, Source, SourceRows

_LISTED_KEY_BYTES, _LISTED_VALUE_BYTES = 80, 20
"""The working memory for each element of a list that is looked up, and for each feature of the element."""


@dataclass
class Computed:
    """`hit_rates` has each group's share of keys that saw a row; `capped`, the nulls that caps gave."""

    columns: dict[str, Column] = field(default_factory=dict)
    hit_rates: dict[str, float] = field(default_factory=dict)
    capped: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Question(NamedTuple):
    """Some of a group's features, for keys that each have a time, and perhaps a pin."""

    group: Group
    names: tuple[str, ...]
    keys: Sequence[Column]
    time_ms: Ints
    pins: Ints | None


class RemoteRows(Protocol):
    """Sources whose rows lie elsewhere. Whoever holds them warns of misses and caps."""

    def answer(self, questions: Sequence[Question]) -> list[GroupValues]: ...


Stored = Callable[[Source], SourceRows] | RemoteRows
"""Where stored features come from."""


def miss_cause(question: Question, rows: SourceRows) -> str:
    group = question.group
    source_keys = key_columns(group.key, rows.columns, len(rows))
    return why_nothing_matched(
        group.source.name, source_keys, rows.time_ms, question.keys, question.time_ms, rows.arrival_ms
    )


def miss_warning(group: str, cause: str) -> str:
    return f"group {group!r} has a hit rate of 0: {cause}"


def cap_warnings(capped: Mapping[str, int]) -> list[str]:
    return [f"feature {name!r} is past its `cap`, and so null, in {n:,} rows" for name, n in capped.items()]


def features_at(
    scene: Scene,
    columns: Mapping[str, Column],
    time_ms: Ints,
    stored: Stored,
    *,
    pins: Ints | None = None,
    requests: Ints | None = None,
) -> Computed:
    """Features that `columns` has are taken as given.

    With `pins`, each row sees only the commits up to its own. `requests` has a code for each row's request.
    """
    computed = Computed()

    def question_of(keyed: KeyedRead) -> Question:
        if keyed.rows is not None:
            reserve(len(keyed.rows) * (_LISTED_KEY_BYTES + _LISTED_VALUE_BYTES * len(keyed.read.features)))
        owners = slice(None) if keyed.rows is None else keyed.rows
        own_pins = None if pins is None else pins[owners]
        return Question(keyed.read.group, keyed.read.features, keyed.keys, time_ms[owners], own_pins)

    def read(question: Question, rows: SourceRows) -> GroupValues:
        reading = read_as_of(question.group, question.names, rows, *question[2:])
        if len(reading.hits) and not reading.hits.any():
            computed.warnings.append(miss_warning(question.group.name, miss_cause(question, rows)))
        computed.warnings += cap_warnings(reading.capped)
        return reading

    def read_all(reads: Sequence[KeyedRead]) -> list[Mapping[str, Column]]:
        questions = [question_of(keyed) for keyed in reads]
        if callable(stored):
            readings = [read(question, stored(question.group.source)) for question in questions]
        else:
            readings = stored.answer(questions)
        for question, reading in zip(questions, readings, strict=True):
            computed.capped |= reading.capped
            if len(reading.hits):
                computed.hit_rates[question.group.name] = float(reading.hits.mean())
        return [reading.features for reading in readings]

    inputs = {**columns, REQUEST_TIME: Column.ints(time_ms, type=TIMESTAMP)}
    results = SceneProgram(scene, given=columns).run(inputs, len(time_ms), read_all, requests)
    computed.columns = {name: column.broadcast(len(time_ms)) for name, column in results.items()}
    return computed
