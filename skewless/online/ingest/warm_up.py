"""Runs made-up rows through dedupe and merge, in memory, so that the kernels of ingest get compiled."""

from collections.abc import Callable
from contextlib import suppress

from skewless.errors import SkewlessError
from skewless.feature_defs.plan import Plan
from skewless.online.ingest.dedupe import CountedIds, LoadedRows
from skewless.online.ingest.merge import merged_entries
from skewless.online.ingest.state_catalog import states_of
from skewless.online.stores import MemoryReader
from skewless.pipelines.intake import deduplicated
from skewless.pipelines.specs import Source, SourceRows


def warm_up_ingest(plan: Plan, rows_of: Callable[[Source], SourceRows], now_ms: int) -> MemoryReader:
    """Returns the merged values, for made-up requests to read."""
    store = MemoryReader()
    for state in states_of(plan):
        if isinstance(state, LoadedRows):
            rows = state.marks_of_load(rows_of(state.leaf))
            state.without_loaded(store, rows_of(state.leaf))
        else:
            rows = rows_of(state.source)
        if isinstance(state, CountedIds):
            state.repeats(store, deduplicated(state.source, rows))
        with suppress(SkewlessError):  # Users' operators may refuse made-up values.
            for _ in range(2):
                store.update(merged_entries(state, store, rows, now_ms))
    return store
