"""Applies one reader's partitions to the online store. The offsets are committed with the rows."""

import logging
import time
from collections import Counter
from contextlib import ExitStack, closing

import numpy as np

from skewless.clock import wall_clock_ms
from skewless.errors import Fenced, InputError, StoreUnavailable
from skewless.jobs.admin.materialize import leaves_of
from skewless.jobs.streaming.job import IngestJob
from skewless.jobs.streaming.topics import (
    Decoded,
    MessageDecoder,
    Polled,
    ReaderShare,
    TopicReader,
    partition_name,
)
from skewless.online.serving import Runtime
from skewless.pipelines.columns import first_rows, group_codes, key_columns
from skewless.pipelines.specs import Source, SourceRows

_RETRY_S = 0.5
_logger = logging.getLogger("skewless")


def streamed_leaves(job: IngestJob) -> dict[str, Source]:
    """Returns every source that has a topic, used or not, so that later groups can be built from it."""
    plan = job.plan
    leaves = {name: plan.sources[name] for name, location in plan.locations.items() if location.topic}
    if not leaves:
        stored = ", ".join(leaves_of(plan.groups.values())) or "a source"
        raise InputError(f"there is nothing to ingest: no source has a `topic`; give one to {stored}")
    return leaves


class Ingest:
    """Reads this reader's `share` of the topics, and commits one batch at each `step`."""

    def __init__(self, job: IngestJob, share: ReaderShare) -> None:
        self._job, self._leaves = job, streamed_leaves(job)
        self._messages = MessageDecoder(job.plan, job.project, self._leaves.values())
        with ExitStack() as opened:
            self._runtime = opened.enter_context(Runtime(job.plan, job.state, wall_clock_ms, store=job.store))
            self._reader = TopicReader(
                job.cluster,
                self._messages.topics,
                self._runtime.offsets,
                share=share,
                group=job.group,
                accept_loss=job.accept_loss,
            )
            opened.enter_context(closing(self._reader))
            self.close = opened.pop_all().close
        self._is_waiting = False

    @property
    def lag(self) -> dict[str, int]:
        return {partition_name(partition): lag for partition, lag in self._reader.lag.items()}

    @property
    def is_done(self) -> bool:
        limit_ms = self._job.until_idle_ms
        return limit_ms is not None and self._reader.quiet_ms >= limit_ms

    def step(self) -> Counter[str]:
        """Commits one batch with its offsets, and returns its counts.

        If the commit is refused, the next step reads on from the offsets that are stored.
        """
        try:
            counts = self._commit(self._reader.poll())
        except Fenced as error:
            _logger.warning("%s; going on from where that writer is", error)
            self._reader.rewind()
            return Counter(fenced=1)
        except StoreUnavailable as error:
            if not self._is_waiting:
                _logger.warning("%s; trying again", error)
            self._is_waiting = True
            self._reader.rewind()
            time.sleep(_RETRY_S)
            return Counter(store_failures=1)
        self._is_waiting = False
        return counts

    def _commit(self, polled: Polled) -> Counter[str]:
        if not polled.advances:
            return Counter()
        decoded = Decoded()
        for partition, records in polled.messages.items():
            self._messages.decode(partition[0], partition_name(partition), records, decoded)
        for name, bad in decoded.bad.items():
            self._runtime.set_aside(name, bad)
        leaves = [self._leaves[name] for name in decoded.rows]
        batches = [(leaf, SourceRows.concat(leaf, decoded.rows[leaf.name])) for leaf in leaves]
        latest = [(leaf, self._without_replaced(leaf, rows)) for leaf, rows in batches]
        applied = self._runtime.ingest_all(latest, polled.advances)
        counts = Counter(messages=sum(map(len, polled.messages.values())))
        counts.update({f"rows.{leaf.name}": len(rows) for leaf, rows in batches})
        counts.update({f"applied.{name}": count for name, count in applied.items()})
        counts.update({f"bad_rows.{name}": len(bad) for name, bad in decoded.bad.items() if bad})
        return counts

    def _without_replaced(self, leaf: Source, rows: SourceRows) -> SourceRows:
        """Keeps only each key's last row of a table that has no time, as a commit holds one version."""
        keys = [group.key for group in self._job.plan.groups.values() if leaf in group.source.leaves]
        if not (leaf.is_timeless and keys and len(rows)):
            return rows
        backwards = rows.take(np.arange(len(rows))[::-1].copy())
        lasts = [first_rows(*group_codes(key_columns(key, backwards.columns, len(rows)))) for key in keys]
        return rows.take(np.unique(len(rows) - 1 - np.concatenate(lasts)))
