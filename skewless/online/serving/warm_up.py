"""Runs made-up rows through ingest, requests and wins, so that their kernels get compiled ahead of time.

It uses a store of its own in memory, and writes and logs nothing.
"""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from skewless.errors import SkewlessError
from skewless.feature_defs.plan import Plan
from skewless.online.ingest import warm_up_ingest
from skewless.online.serving.arguments import candidate_columns, request_columns
from skewless.online.serving.lookup import SceneLookup
from skewless.online.serving.reads import DirectReads
from skewless.online.serving.row_cache import RowCache
from skewless.online.stores import MemoryReader
from skewless.pipelines.columns import Column, DataType, join_bytes
from skewless.pipelines.execution import TensorLayout
from skewless.pipelines.formats.stage_logs import StageBatch, StageRecordBuilder, encode_batch
from skewless.pipelines.intake import typed_column
from skewless.pipelines.jit import compile_neighbours
from skewless.pipelines.specs import Scene, Source, SourceRows

_NOW_MS = 1_750_000_000_000
# Some kernels run only for repeats, ties, nulls, rows out of order, or rows on either side of the horizon.
_NUMBERS = (1, 2, 1, 3, None, 1, 2, 3, 1, 2, 1, 1)
_AGES_MS = (5, 900, 5, 70_000, 3, 1, 900, 4_000_000, -50, 2, 0, 5)


def warm_up_plan(plan: Plan) -> None:
    _cache_a_row()
    store = warm_up_ingest(plan, _rows, _NOW_MS)
    for scene in plan.scenes.values():
        with suppress(SkewlessError):
            _serve(scene, store)
    compile_neighbours()


def _cache_a_row() -> None:
    cache, row = RowCache(1024), join_bytes([b"row"])
    cache.keep(row, row, 0, np.ones(1, np.int64))
    cache.probe(row, 0)
    cache.forget(row)


def _serve(scene: Scene, store: MemoryReader) -> None:
    columns, length = candidate_columns(scene, {name: _values(t) for name, t in scene.candidate.items()})
    columns |= request_columns(scene, {name: _value(type, 1) for name, type in scene.request.items()})
    served = SceneLookup(scene, DirectReads(scene, store)).at(_NOW_MS, columns, length).columns
    layout, collector, winners = TensorLayout(scene), StageRecordBuilder(scene), np.arange(length)
    for tensors in (layout.dense, layout.sparse, layout.lists):
        tensors(served, length)
    entries = collector.request(0, "", _NOW_MS, 0, served, length)
    entries |= collector.wins(0, "", collector.winners(served, winners), {})
    for kind, entry in entries.items():
        encode_batch(StageBatch(kind, scene.name, "", collector.records(kind, [entry])))


def _rows(source: Source) -> SourceRows:
    time_ms = _NOW_MS - np.array(_AGES_MS)
    return SourceRows(_columns(source.types), time_ms, time_ms.copy())


def _columns(types: Mapping[str, DataType]) -> dict[str, Column]:
    return {name: typed_column(_values(type), type, name) for name, type in types.items()}


def _values(type: DataType) -> list[object]:
    return [None if number is None else _value(type, number) for number in _NUMBERS]


def _value(type: DataType, number: int) -> object:
    if type.kind == "list":
        return [_value(type.children[0], element) for element in (number, 3, number)]
    if type.kind == "map":
        return {_value(type.children[0], number): _value(type.children[1], number)}
    values = {
        "bool": number == 1,
        "float64": number / 10,
        "string": str(number),
        "timestamp": _NOW_MS - number,
    }
    return values.get(type.kind, number)
