"""A scene's features for many rows, each as of its own request time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.expressions import REQUEST_TIME
from skewless.pipelines.kernel import Ints
from skewless.pipelines.misses import why_nothing_matched
from skewless.pipelines.scene_program import KeyedRead, SceneProgram
from skewless.pipelines.source_rows import SourceRows
from skewless.pipelines.specs import Scene, Source
from skewless.pipelines.stored.as_of import read_as_of
from skewless.pipelines.stored.keys import key_columns


@dataclass
class Computed:
    """`hit_rates` has each group's share of keys that saw a row; `capped`, the nulls that caps gave."""

    columns: dict[str, Column] = field(default_factory=dict)
    hit_rates: dict[str, float] = field(default_factory=dict)
    capped: dict[str, int] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def features_at(
    scene: Scene,
    columns: Mapping[str, Column],
    time_ms: Ints,
    rows_of: Callable[[Source], SourceRows],
    *,
    pins: Ints | None = None,
    requests: Ints | None = None,
) -> Computed:
    """Features that `columns` has are taken as given.

    With `pins`, each row sees only the commits up to its own. `requests` has a code for each row's request.
    """
    computed = Computed()

    def read(keyed: KeyedRead) -> Mapping[str, Column]:
        group, rows = keyed.read.group, rows_of(keyed.read.group.source)
        owners = slice(None) if keyed.rows is None else keyed.rows
        times = time_ms[owners]
        reading = read_as_of(
            group, keyed.read.features, rows, keyed.keys, times, None if pins is None else pins[owners]
        )
        if len(times):
            computed.hit_rates[group.name] = float(reading.hits.mean())
        if len(times) and not reading.hits.any():
            source_keys = key_columns(group.key, rows.columns, len(rows))
            cause = why_nothing_matched(group.source.name, source_keys, rows.time_ms, keyed.keys, times)
            computed.warnings.append(f"group {group.name!r} has a hit rate of 0: {cause}")
        for name, count in reading.capped.items():
            computed.capped[name] = count
            computed.warnings.append(f"feature {name!r} is past its `cap`, and so null, in {count:,} rows")
        return reading.features

    def read_all(reads: Sequence[KeyedRead]) -> list[Mapping[str, Column]]:
        return [read(keyed) for keyed in reads]

    inputs = {**columns, REQUEST_TIME: Column.ints(time_ms, type=TIMESTAMP)}
    results = SceneProgram(scene, given=columns).run(inputs, len(time_ms), read_all, requests)
    computed.columns = {name: column.broadcast(len(time_ms)) for name, column in results.items()}
    return computed
