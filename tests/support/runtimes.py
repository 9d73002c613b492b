"""Every way to get the features of given rows. A runtime added to the tables below runs every case."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import pyarrow as pa

import skewless
from skewless.feature_defs.plan.records import Plan
from skewless.jobs.admin.replay import replay
from skewless.offline.lookup.history import History
from skewless.offline.lookup.requests import request_rows
from skewless.pipelines.specs.definitions import Scene
from tests.support.engines import backfill_on, engines
from tests.support.timeline import Clock, batches_at_arrival, in_row_order, play, timeline, to_ms

SCENE = "s"


@dataclass(frozen=True)
class Job:
    """A project written to `folder`, the raw rows of its sources, and the rows to compute features for."""

    folder: Path
    plan: Plan
    data: dict[str, list[dict]]
    rows: list[dict]

    @property
    def scene(self) -> Scene:
        return self.plan.scene(SCENE)

    @property
    def state(self) -> Path:
        return self.folder / "state"

    def write_rows(self) -> Path:
        path = self.folder / "rows.jsonl"
        path.write_text("".join(json.dumps(row) + "\n" for row in self.rows))
        return path


def by_backfill(job: Job) -> pa.Table:
    return skewless.backfill(job.plan, SCENE, job.write_rows())


def by_online(job: Job) -> pa.Table:
    clock = Clock()
    steps = timeline(batches_at_arrival(job.plan, job.data), job.rows)
    with skewless.Online(job.plan, job.state, clock=clock) as online:
        return in_row_order(play(online, clock, job.scene, steps))


def by_replay(job: Job) -> pa.Table:
    rows = request_rows(job.scene, job.write_rows())
    return replay(job.plan, SCENE, rows, job.state, History(job.plan)).table


def in_parts(job: Job) -> pa.Table:
    first, *others = (backfill_on(name, job.folder, job.plan, SCENE, job.write_rows()) for name in engines())
    for other in others:
        assert (other.table.schema, other.summary) == (first.table.schema, first.summary)
        assert spelled_out(plain_columns(other.table, job.scene.features)) == spelled_out(
            plain_columns(first.table, job.scene.features)
        )
    return first.table


SERVING_RUNTIMES = {"online": by_online, "replay": by_replay}
"""These leave stage logs in `job.state`."""

RUNTIMES = {"backfill": by_backfill, "parts": in_parts, **SERVING_RUNTIMES}


def plain_columns(table: pa.Table, names) -> dict[str, list]:
    """The columns as a case spells them: a map is a dict, and a timestamp is whole milliseconds."""
    return {name: _plain(table[name].to_pylist(), pa.list_(table[name].type)) for name in names}


def _plain(value, type: pa.DataType):
    if isinstance(value, datetime):
        return to_ms(value)
    if not isinstance(value, list):
        return value
    if pa.types.is_map(type):
        return {_plain(key, type.key_type): _plain(item, type.item_type) for key, item in value}
    return [_plain(item, type.value_type) for item in value]


def spelled_out(columns: dict[str, list]) -> dict[str, list[str]]:
    """Unlike `==`, this tells 1 from 1.0 and True, 0.0 from -0.0, and one order of a map from another."""
    return {name: list(map(repr, values)) for name, values in columns.items()}
