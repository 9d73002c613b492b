"""The property itself: backfill and the online path agree bit for bit, and both with the reference."""

import math
from collections import defaultdict
from contextlib import nullcontext
from itertools import groupby
from pathlib import Path
from random import Random

import pyarrow as pa

import skewless
from skewless.online.ingest.bulk_load import HistoryPart
from skewless.online.serving.runtime import Runtime
from skewless.pipelines.columns.datatypes import TIMESTAMP, DataType
from skewless.pipelines.intake.source_intake import source_rows
from skewless.pipelines.specs.definitions import Source
from tests.properties.feature_configs import served_names
from tests.reference.features import Request, Row, deduplicated
from tests.support.layers import always_layered
from tests.support.projects import write_project
from tests.support.runtimes import SCENE, Job, by_backfill, in_parts, plain_columns
from tests.support.timeline import Batch, Clock, in_row_order, play, timeline, to_ms


def job_of(folder: Path, sources: dict, groups: dict, data: dict, rows: list[dict], derived=None) -> Job:
    """A project whose scene serves every feature, for rows from `worlds.requests`."""
    stored = [name for group in groups.values() for name in served_names(group["features"])]
    scene = {
        "request": {"user": "string"},
        "candidate": {"k": "string"},
        "features": [*stored, *(derived or {})],
    }
    definitions = {"sources": sources, "groups": groups, "features": derived or {}, "scenes": {SCENE: scene}}
    return Job(folder, write_project(folder, definitions, data), data, rows)


def assert_agreement(job: Job, rng: Random) -> None:
    names = list(job.scene.features)
    backfilled, served = by_backfill(job).select(names), _by_eventful_online(job, rng)
    offline, online = plain_columns(backfilled, names), plain_columns(served, names)
    history = {name: reference_rows(job.plan.source(name), rows) for name, rows in job.data.items()}

    for place, row in enumerate(job.rows):
        reference = Request(job.scene, history, row)
        for name in names:
            where = f"{name} for {row}, as defined in {job.folder}"
            assert offline[name][place] == reference[name], (
                f"backfill gave {offline[name][place]!r}, the reference {reference[name]!r}: {where}"
            )
            assert repr(online[name][place]) == repr(offline[name][place]), (
                f"online gave {online[name][place]!r}, backfill {offline[name][place]!r}: {where}"
            )
    assert served.schema == backfilled.schema
    assert repr(plain_columns(in_parts(job), names)) == repr(offline), f"the parts differ in {job.folder}"


def reference_rows(leaf: Source, rows: list[dict]) -> list[Row]:
    def typed(value, type: DataType):
        if isinstance(value, list):
            return [typed(element, type.element) for element in value]
        return to_ms(value) if type == TIMESTAMP and value is not None else value

    def times(row):
        return (-math.inf, -math.inf) if leaf.is_timeless else (row["t"], row["got"])

    values = [{name: typed(row[name], type) for name, type in leaf.types.items()} for row in rows]
    return deduplicated(leaf, [Row(value, *times(row)) for value, row in zip(values, rows, strict=True)])


def _by_eventful_online(job: Job, rng: Random) -> pa.Table:
    """Serve in three runs of the store. One of them opens by materializing all that has arrived so far."""
    batches = [Batch(row.get("got", 0), name, [row]) for name, rows in job.data.items() for row in rows]
    steps = _rebatched(timeline(batches, job.rows), rng)
    first_stop, second_stop = sorted(rng.choices(range(len(steps)), k=2))
    materialized_run = rng.randrange(3)
    clock, served = Clock(), {}
    for run, (start, stop) in enumerate(
        [(0, first_stop), (first_stop, second_stop), (second_stop, len(steps))]
    ):
        if run == materialized_run:
            while start < stop and isinstance(steps[start], Batch):
                start += 1
            _materialize(job, [step for step in steps[:start] if isinstance(step, Batch)])
        layering = nullcontext() if run == 1 else always_layered()
        with layering, skewless.Online(job.plan, job.state, clock=clock) as online:
            served |= play(online, clock, job.scene, steps[start:stop])
    return in_row_order(served)


def _rebatched(steps: list, rng: Random) -> list:
    """Between two requests, cut the rows into batches at random, and shuffle each batch."""
    merged = []
    for is_batch, run in groupby(steps, lambda step: isinstance(step, Batch)):
        waiting = list(run)
        while is_batch and waiting:
            size = rng.choice([1, 3, len(waiting), rng.randint(1, len(waiting))])
            taken, waiting = waiting[:size], waiting[size:]
            for source, rows in _rows_by_source(taken).items():
                merged.append(Batch(taken[-1].time_ms, source, rng.sample(rows, len(rows))))
        merged += waiting
    return merged


def _rows_by_source(batches: list[Batch]) -> dict[str, list[dict]]:
    rows = defaultdict(list)
    for batch in batches:
        rows[batch.source] += batch.rows
    return rows


def _materialize(job: Job, arrived: list[Batch]) -> None:
    clock = Clock(max((batch.time_ms for batch in arrived), default=0))
    with Runtime(job.plan, job.state, clock) as runtime:
        for name, rows in _rows_by_source(arrived).items():
            leaf = job.plan.source(name)
            part = HistoryPart(leaf, source_rows(leaf, rows).rows)
            runtime.state.materialize(lambda part=part: [part], {})
