"""Groups rows of candidates into the calls that a ranker would have made."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from skewless.errors import InputError
from skewless.offline.lookup import History, RequestRows, request_rows
from skewless.pipelines.columns import (
    BOOL,
    STRING,
    TIMESTAMP,
    Column,
    first_rows,
    group_codes,
    group_rows,
    pack,
    stable_order,
    to_arrow,
    to_table,
)
from skewless.pipelines.execution import call_codes
from skewless.pipelines.intake.values import MAX_CANDIDATES
from skewless.pipelines.jit import Bools, Ints
from skewless.pipelines.specs import Scene, Source, SourceRows


@dataclass(frozen=True)
class Calls:
    """Calls in order of time. Call `i` holds the given rows `rows[offsets[i] : offsets[i + 1]]`.

    `request` has a row per call. `candidates`, `won` and `win_values` follow `rows`.
    """

    request_ids: list[str]
    time_ms: Ints
    request: Mapping[str, Column]
    rows: Ints
    offsets: Ints
    candidates: Mapping[str, Column]
    won: Bools
    win_values: Mapping[str, Column]

    def __len__(self) -> int:
        return len(self.request_ids)


def calls_in(scene: Scene, given: RequestRows) -> Calls:
    """Groups the rows into calls. A call with no request id is named after its first row."""
    length = len(given.time_ms)
    ids = given.extra("request_id", STRING) or Column.nulls(STRING, length)
    by_time = stable_order(given.time_ms)
    places, offsets = group_rows(*call_codes(scene, ids, given.time_ms, given.columns, by_time))
    rows = by_time[places]
    heads = rows[offsets[:-1]]
    if (crowded := np.diff(offsets) > MAX_CANDIDATES).any():
        place = given.locate(int(heads[crowded.argmax()]))
        raise InputError(f"{place}: this request has more than the limit of {MAX_CANDIDATES:,} candidates")
    won = given.extra("won", BOOL)
    values = {name: given.extra(name, type) or Column.nulls(type, length) for name, type in scene.win.items()}
    named = zip(to_arrow(ids.take(heads)).to_pylist(), heads.tolist(), strict=True)
    return Calls(
        request_ids=[f"row-{row + 1}" if id is None else id for id, row in named],
        time_ms=given.time_ms[heads],
        request={name: given.columns[name].take(heads) for name in scene.request},
        rows=rows,
        offsets=offsets,
        candidates={name: given.columns[name].take(rows) for name in scene.candidate},
        won=np.ones(length, np.bool_) if won is None else won.is_true[rows],
        win_values={name: column.take(rows) for name, column in values.items()},
    )


def impressions_as_rows(scene: Scene, history: History) -> RequestRows:
    """The requests that a scene's impressions imply, each candidate once and a winner.

    A request's time is the one that the source states, or else that of its first impression.
    """
    return request_rows(scene, implied_requests(scene, history.rows(shown_source(scene))))


def shown_source(scene: Scene) -> Source:
    """The source of the scene's impressions. Raises `InputError` unless it can stand in for its requests."""
    if scene.impressions is None:
        raise InputError(f"scene {scene.name!r} has no impressions to replay; give --rows")
    source = scene.impressions.source
    if missing := [name for name in scene.columns if name not in source.columns]:
        raise InputError(
            f"source {source.name!r} cannot stand in for the requests of scene {scene.name!r}: "
            f"it has no column {', '.join(missing)}; give --rows"
        )
    return source


def request_ids(shown: SourceRows) -> Column:
    return shown.columns.get("request_id") or Column.nulls(STRING, len(shown))


def implied_requests(scene: Scene, shown: SourceRows) -> pa.Table:
    """Makes request rows from impressions. An impression with no request id is a request of its own."""
    assert scene.impressions is not None
    source = scene.impressions.source
    shown = shown.take(stable_order(shown.time_ms))
    ids = request_ids(shown)
    alone = Column.ints(np.where(ids.valid, -1, np.arange(len(shown))))
    requests, count = group_codes([pack([ids, alone])])
    time_ms = shown.time_ms[first_rows(requests, count)][requests]
    if scene.impressions.request_time is not None:
        logged = shown.columns[scene.impressions.request_time]
        time_ms = np.where(logged.valid, logged.values, time_ms)
    columns = {"request_id": ids, "request_time": Column.ints(time_ms, type=TIMESTAMP)}
    identity = [Column.ints(requests), columns["request_time"], *(shown.columns[name] for name in scene.key)]
    firsts = first_rows(*group_codes([pack(identity)]))
    columns |= {name: shown.columns[name] for name in (*scene.columns, *scene.win) if name in source.columns}
    return to_table({name: column.take(firsts) for name, column in columns.items()})
