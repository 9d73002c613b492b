"""Turns the join's output into tables. Samples get their features here, and are verified."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from skewless.jobs.streaming.job import StreamSamplesJob
from skewless.jobs.streaming.samples.archive_index import IndexedStateReader
from skewless.jobs.streaming.topics import SAMPLE_ID
from skewless.offline.lookup import LoggedWins, SceneLogs, rebuild
from skewless.offline.samples import ImpressionLog, described, sample_columns, under_present_plan
from skewless.pipelines.columns import (
    BOOL,
    INT64,
    NO_INTS,
    STRING,
    TIMESTAMP,
    Column,
    DataType,
    group_codes,
    sort_order,
    to_arrow,
    to_table,
)
from skewless.pipelines.formats.encoding import FrameKind
from skewless.pipelines.formats.stage_logs import (
    AuditRecords,
    RequestRecords,
    WinRecords,
    concat_records,
    logged_types,
)
from skewless.pipelines.joins import REQUEST_ID, sample_ids
from skewless.pipelines.joins.live import DONE, SIDE_OUTPUT, Channels
from skewless.pipelines.joins.live import channels as names
from skewless.pipelines.joins.live.dataflow import EXPIRES, KEY, TIME, Flow, RecordLayout, RecordRows
from skewless.pipelines.specs import SourceRows

SAMPLES = "samples"
"""The output that holds the samples. The others are named by their folder in the side output."""

REVISION, CORRECTION = "revision", "correction"


def added_columns(job: StreamSamplesJob) -> dict[str, DataType]:
    """Returns the columns that this job's samples have beyond those of a batch job."""
    if job.eager:
        return {SAMPLE_ID: STRING, REVISION: INT64, CORRECTION: BOOL}
    return {SAMPLE_ID: STRING} if job.out_topic else {}


def no_samples(job: StreamSamplesJob, channels: Channels) -> pa.Table:
    """Returns an empty table with the job's columns."""

    def empty(types: Mapping[str, DataType]) -> dict[str, Column]:
        return {name: Column.nulls(type, 0) for name, type in types.items()}

    scene = channels.scene
    columns = sample_columns(
        scene,
        empty({**channels.impression.types, **scene.columns, **scene.win}).__getitem__,
        request_ms=NO_INTS,
        impression_ms=NO_INTS,
        features=empty(scene.features),
        labels=empty({name: scene.labels[name].type for name in channels.selected}),
        weights=np.zeros(0),
        verified=np.zeros(0, np.bool_),
    )
    return _described(job, channels, {**columns, **empty(added_columns(job))})


class OutputTables:
    """Builds the output tables. No earlier step depends on the plan's features.

    `scratch` is a folder for its index of the archive, which it empties.
    """

    def __init__(self, job: StreamSamplesJob, channels: Channels, scratch: Path) -> None:
        self._job, self._channels = job, channels
        self._reader = IndexedStateReader(job.state, scratch)
        self.close = self._reader.close

    def outputs(self, flow: Flow, watermark_ms: int) -> list[tuple[str, pa.Table]]:
        """Takes the samples and the side output out of `flow`, and returns them as named tables."""
        outputs = [
            (SAMPLES, self._samples(flow, rows.where(codes == code)))
            for rows in flow.channels.pop(DONE, ())
            for codes, count in [group_codes([rows[names.PLAN]])]
            for code in range(count)
        ]
        for channel in [channel for channel in flow.channels if channel.startswith(SIDE_OUTPUT)]:
            outputs += [
                (channel.removeprefix(SIDE_OUTPUT), _aside(rows)) for rows in flow.channels.pop(channel)
            ]
        channels = self._channels
        self._reader.horizon_ms = watermark_ms - channels.closing_ms - channels.impressions.within_ms
        return outputs

    def _samples(self, flow: Flow, rows: RecordRows) -> pa.Table:
        """Builds the table of samples that were all served under one plan."""
        channels, scene = self._channels, self._channels.scene
        rows = rows.take(sort_order(rows.each([TIME, *channels.identity])))
        every, wins = np.arange(len(rows)), self._wins(rows)
        shown = channels.impression.unpack(rows[names.IMPRESSION])
        impressions = SourceRows(shown.columns, rows.ints(TIME), rows.ints(TIME))
        log = ImpressionLog(channels.impressions, impressions, np.zeros(len(rows), np.bool_), 0)
        winners = rebuild(self._reader, wins)
        known, added = under_present_plan(scene, wins.logs.scene, winners, log, every, self._reader)
        served = {**scene.columns, **scene.win}

        def column(name: str) -> Column:
            if name not in served:
                return shown[name]
            return (
                wins.column(name) if wins.has(name, served[name]) else log.column(name, served[name], every)
            )

        columns = sample_columns(
            scene,
            column,
            request_ms=winners.time_ms,
            impression_ms=rows.ints(TIME),
            features={**known, **added.columns},
            labels={name: rows[names.LABEL + name] for name in channels.selected},
            weights=rows[names.WEIGHT].values,
            verified=winners.verified,
            degraded=winners.degraded,
        )
        flow.count("written", len(rows))
        flow.count("verified", winners.verified.sum())
        return _described(self._job, channels, {**columns, **self._marks(rows)})

    def _wins(self, rows: RecordRows) -> LoggedWins:
        plan = self._reader.plan(to_arrow(rows[names.PLAN].slice(0, 1))[0].as_py())
        scene = plan.scene(self._job.scene)
        asked = (
            RecordLayout(logged_types(scene, FrameKind.REQUESTS)).unpack(rows[names.REQUEST_VALUES]).columns
        )
        won = RecordLayout(logged_types(scene, FrameKind.WINS)).unpack(rows[names.WIN_VALUES]).columns
        call, request_id, every = rows.ints(names.CALL), rows[REQUEST_ID], np.arange(len(rows))
        logs = SceneLogs(
            plan,
            scene,
            RequestRecords(call, request_id, rows.ints(names.REQUEST_TIME), rows.ints(names.PIN), asked),
            WinRecords(call, request_id, rows.ints(names.INDEX), rows[names.DIGEST], won),
            concat_records(AuditRecords, scene, FrameKind.AUDITS, ()),
            concat_records(AuditRecords, scene, FrameKind.CANDIDATES, ()),
        )
        return LoggedWins(logs, every, every, 0)

    def _marks(self, rows: RecordRows) -> Mapping[str, Column]:
        if not added_columns(self._job):
            return {}
        marks = {SAMPLE_ID: sample_ids(rows.each(self._channels.identity))}
        if self._job.eager:
            marks |= {REVISION: rows[names.REVISION], CORRECTION: rows[names.IS_CORRECTION]}
        return marks


def _described(job: StreamSamplesJob, channels: Channels, columns: Mapping[str, Column]) -> pa.Table:
    description = {"scene": job.scene, "plan": job.plan.fingerprint}
    return described(to_table(columns), channels.scene, channels.selected, description)


def _aside(rows: RecordRows) -> pa.Table:
    """Builds a table of the side output. The join's own columns get names that start with an underscore."""
    columns = {
        name.replace(".", "_", 1) if name.startswith(".") else name: (
            column.retyped(TIMESTAMP) if name in (TIME, names.ARRIVAL, names.REQUEST_TIME) else column
        )
        for name, column in sorted(rows.columns.items())
        if name not in (KEY, EXPIRES, names.IS_REPEAT) and not name.startswith(names.HAS)
    }
    return to_table(columns)
