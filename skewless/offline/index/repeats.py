"""Finds how far back a source has to be read to tell exactly which of some events are repeats.

An event is a repeat if it arrives less than `dedupe_for` after one of its id that counts. Whether that one
counts may depend on an earlier one, and so on. So the events of an id form *chains*, in which each arrives
less than `dedupe_for` after the last, and nothing before a chain matters to it. Most chains are a retry or
two, but one may be as long as the source.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from skewless.offline.engines import FOREVER_MS, concat_rows
from skewless.offline.index.summaries import sorted_runs
from skewless.pipelines.columns import NO_INTS, group_codes
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins.completeness import MINUTE_MS
from skewless.pipelines.specs import Source, SourceRows


class RepeatChains(NamedTuple):
    """The first and last arrivals of chains of several events. Those that start in one minute are one."""

    first_ms: Ints = NO_INTS
    last_ms: Ints = NO_INTS

    @staticmethod
    def of(leaf: Source, rows: SourceRows) -> RepeatChains:
        codes, _ = group_codes([rows.columns[name] for name in leaf.id])
        shared = np.flatnonzero((codes >= 0) & (np.bincount(codes + 1)[codes + 1] > 1))
        order, _ = sorted_runs(codes[shared], rows.arrival_ms[shared])
        codes, arrival_ms = codes[shared[order]], rows.arrival_ms[shared[order]]
        is_link = (np.diff(codes) == 0) & (np.diff(arrival_ms) < leaf.dedupe_ms)
        edges = np.flatnonzero(np.diff(is_link, prepend=False, append=False))
        return RepeatChains(arrival_ms[edges[::2]], arrival_ms[edges[1::2]]).merged(RepeatChains())

    def merged(self, other: RepeatChains) -> RepeatChains:
        first_ms, last_ms = concat_rows([self, other])
        order, starts = sorted_runs(first_ms // MINUTE_MS)
        return RepeatChains(
            np.minimum.reduceat(first_ms[order], starts), np.maximum.reduceat(last_ms[order], starts)
        )

    def reach_ms(self, arrival_ms: int) -> int:
        """Returns how long before `arrival_ms` the oldest chain that lasts until then has started."""
        return max(arrival_ms - int(self.first_ms[self.last_ms >= arrival_ms].min(initial=FOREVER_MS)), 0)
