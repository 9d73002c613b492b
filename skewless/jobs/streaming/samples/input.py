"""Reads one reader's share of the impressions, the label events and the stage logs."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.jobs.streaming.job import FUTURE_COUNTS, StreamSamplesJob
from skewless.jobs.streaming.topics import (
    Decoded,
    LogTime,
    MessageDecoder,
    ReaderShare,
    TopicReader,
    partition_name,
    read_messages,
    tail_files,
)
from skewless.pipelines.columns import NO_INTS, STRING
from skewless.pipelines.formats.archive import Partition
from skewless.pipelines.formats.stage_logs import StageBatch
from skewless.pipelines.intake import typed_column
from skewless.pipelines.intake.values import BadRow
from skewless.pipelines.joins.completeness import Activity
from skewless.pipelines.joins.live import SIDE_OUTPUT, Channels
from skewless.pipelines.joins.live.dataflow import (
    NEVER_MS,
    SKEW_MS,
    Flow,
    PartitionClock,
    Progress,
    RecordRows,
    SourceClock,
    present_times,
)
from skewless.pipelines.specs import SourceRows

_DRIFT_MS = 3_600_000
_OUTAGE_MS = 5_000
_STAGE_LOGS = "stage_logs"
_logger = logging.getLogger("skewless")


class SampleInput:
    """Reads on from `cursor`. The runner must commit the new `cursor` with the results of each `read`."""

    def __init__(
        self, job: StreamSamplesJob, channels: Channels, share: ReaderShare, cursor: bytes | None
    ) -> None:
        self._job, self._channels, self._share = job, channels, share
        self._messages = MessageDecoder(job.plan, job.project, channels.leaves.values())
        self._idle_ms = job.idle_ms if job.until_idle_ms is None else min(job.idle_ms, job.until_idle_ms)
        saved = json.loads(cursor) if cursor else {"topics": [], "files": {}, "times": {}}
        self._offsets: dict[Partition, int] = {(topic, n): offset for topic, n, offset in saved["topics"]}
        self._file_offsets: dict[str, int] = saved["files"]
        now_ms = wall_clock_ms()
        self._saved_times = {name: ms for name, ms in saved["times"].items() if ms <= now_ms + SKEW_MS}
        self._source_clocks = {
            name: SourceClock(saved.get("sources", {}).get(name, NEVER_MS), now_ms, self._idle_ms)
            for name in channels.leaves
        }
        self._awaited_labels, self._awaited_impressions = job.awaited_labels, job.awaited_impressions
        self._clocks: dict[str, PartitionClock] = {}
        self._log_times: dict[str, LogTime] = defaultdict(LogTime)
        topics = [*self._messages.topics, *filter(None, [job.log_topic])]
        self._reader = TopicReader(
            job.cluster, topics, lambda: self._offsets, share=share, accept_loss=job.accept_loss
        )
        self.close = self._reader.close
        self.lag: dict[str, int] = {}

    @property
    def cursor(self) -> bytes:
        topics = [[*partition, offset] for partition, offset in self._offsets.items()]
        times = {name: clock.newest_ms for name, clock in self._clocks.items()}
        sources = {name: clock.newest_ms for name, clock in self._source_clocks.items()}
        cursor = {"topics": topics, "files": self._file_offsets, "times": times, "sources": sources}
        return json.dumps(cursor).encode()

    @property
    def progress(self) -> Progress:
        progress = Progress.of(self._clocks.values(), self._idle_ms, self._job.lateness_ms)
        reached_ms = {name: clock.reached_ms(wall_clock_ms()) for name, clock in self._source_clocks.items()}
        logs = [clock for name, clock in self._clocks.items() if name in self._log_times]
        progress = progress._replace(
            labels_ms={name: reached_ms[name] for name in self._awaited_labels},
            impressions_ms={name: reached_ms[name] for name in self._awaited_impressions},
            requests_ms=max((clock.newest_ms for clock in logs), default=NEVER_MS),
        )
        if not self.is_done:
            return progress
        read_to_ms = (clock.caught_up_at_ms for clock in self._clocks.values())
        return progress._replace(ended_ms=min(read_to_ms, default=wall_clock_ms()))

    @property
    def is_done(self) -> bool:
        limit_ms = self._job.until_idle_ms
        if limit_ms is None or self._reader.quiet_ms < limit_ms:
            return False
        return all(clock.is_idle(limit_ms) for clock in self._clocks.values())

    def read(self, flow: Flow) -> None:
        """Sends the next batch of records into `flow`."""
        held = self._far_ahead()
        self._reader.hold([partition for partition in self._reader.lag if partition_name(partition) in held])
        polled = self._reader.poll()
        self.lag = {partition_name(partition): lag for partition, lag in self._reader.lag.items()}
        for partition, caught_up_at_ms in self._reader.caught_up_at_ms.items():
            name, records = partition_name(partition), polled.messages.get(partition, [])
            delays = [leaf.delay_ms for leaf in self._messages.leaves_of(partition[0])]
            clock = self._clock(name, max(delays, default=0))
            clock.caught_up_at_ms = caught_up_at_ms
            clock.is_behind = bool(self.lag.get(name)) or wall_clock_ms() - caught_up_at_ms > _OUTAGE_MS
            flow.count("messages", len(records))
            if partition[0] == self._job.log_topic:
                batches, bad = read_messages(name, self._job.scene, records)
                self._send_logs(flow, name, batches)
                _set_aside(flow, _STAGE_LOGS, bad)
            elif records:
                self._send_rows(flow, partition, records)
            if not self.lag.get(name):
                clock.catch_up()
        self._offsets |= {partition: offset for partition, (_, offset) in polled.advances.items()}
        if self._job.log_topic is None:
            self._read_files(flow, held)

    def _read_files(self, flow: Flow, held: set[str]) -> None:
        now_ms = wall_clock_ms()
        tails = dict(tail_files(self._job.state, self._job.scene, self._file_offsets, self._share, held))
        for name in self._file_offsets.keys() - tails.keys():
            self._clocks.pop(name, None)
        self._file_offsets = {name: tail.offset for name, tail in tails.items()}
        for name, tail in tails.items():
            clock = self._clock(name)
            clock.is_behind = bool(tail.unread_bytes)
            if clock.is_behind:
                self.lag[name] = tail.unread_bytes
            else:
                clock.caught_up_at_ms = now_ms
            self._send_logs(flow, name, tail.batches)

    def _send_logs(self, flow: Flow, name: str, batches: Sequence[StageBatch]) -> None:
        clock, time, now_ms = self._clocks[name], self._log_times[name], wall_clock_ms()
        clock.newest_ms = max(
            clock.newest_ms, time.reached_ms(batches, now_ms, is_at_end=not self.lag.get(name))
        )
        if batches:
            clock.heard_at_ms = now_ms
        known_ms = max(time.latest_ms, clock.newest_ms)
        for batch in batches:
            self._channels.send_log(flow, batch, now_ms if known_ms == NEVER_MS else known_ms)

    def _send_rows(self, flow: Flow, partition: Partition, records: Sequence[Any]) -> None:
        channels, name, decoded = self._channels, partition_name(partition), Decoded()
        self._messages.decode(partition[0], name, records, decoded)
        now_ms, times = wall_clock_ms(), [NO_INTS]
        for source, parts in decoded.rows.items():
            leaf = channels.leaves[source]
            if len(rows := SourceRows.concat(leaf, parts)):
                channels.send_source(flow, leaf, rows)
                present_ms = present_times(rows.time_ms, now_ms)
                flow.count(FUTURE_COUNTS + source, len(rows) - len(present_ms))
                channels.send_activity(flow, leaf, Activity.at(present_ms))
                self._source_clocks[source].observe(rows.time_ms, now_ms)
                times.append(rows.time_ms)
        self._clocks[name].observe(np.concatenate(times), now_ms)
        if partition not in self._offsets and records[0].offset and self._starts_too_late(decoded):
            flow.count("partitions_cut_short", 1)
            _logger.warning("%s no longer goes back to the samples that were open; some may be lost", name)
        for source, bad in decoded.bad.items():
            _set_aside(flow, source, bad)
            if channels.leaves[source] in channels.impressions.source.leaves:
                flow.count("impressions", len(bad))
                flow.count("left_out.bad_row", len(bad))

    def _starts_too_late(self, decoded: Decoded) -> bool:
        """Says whether a partition has lost records of samples that a replaced join had left open."""
        times = [rows.time_ms.min() for parts in decoded.rows.values() for rows in parts if len(rows)]
        return bool(NEVER_MS < min(self._job.closed_ms) < min(times, default=NEVER_MS))

    def _clock(self, name: str, delay_ms: int = 0) -> PartitionClock:
        if name not in self._clocks:
            newest_ms = self._saved_times.get(name, NEVER_MS)
            self._clocks[name] = PartitionClock(newest_ms, wall_clock_ms(), delay_ms=delay_ms)
        return self._clocks[name]

    def _far_ahead(self) -> set[str]:
        """Returns the backlogs to pause, whose records would only wait in state for a slower backlog."""
        behind = {name: self._clocks[name].newest_ms for name, lag in self.lag.items() if lag}
        slowest_ms = min((time_ms for time_ms in behind.values() if time_ms != NEVER_MS), default=NEVER_MS)
        return {name for name, time_ms in behind.items() if time_ms > slowest_ms + _DRIFT_MS}


def _set_aside(flow: Flow, source: str, bad: Sequence[BadRow]) -> None:
    if bad:
        flow.count(f"bad_rows.{source}", len(bad))
        fields = {
            "place": [row.place for row in bad],
            "column": [row.column for row in bad],
            "cause": [row.cause.encode(errors="backslashreplace").decode() for row in bad],
            "row": [json.dumps(row.row, default=str) for row in bad],
        }
        columns = {name: typed_column(values, STRING, name) for name, values in fields.items()}
        flow.send(f"{SIDE_OUTPUT}bad_rows/{source}", RecordRows(columns))
