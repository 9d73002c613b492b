"""Encodes the rows of a group's summaries as one stored value for each key, and decodes them again."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from skewless.pipelines.aggregation.state.layers import HEAD_BYTES, Layers, as_layers
from skewless.pipelines.aggregation.state.summaries import Summary
from skewless.pipelines.aggregation.state.summary_rows import SummaryRows
from skewless.pipelines.aggregation.state.validation import validated
from skewless.pipelines.aggregation.windows import NEVER
from skewless.pipelines.columns import Column, Packer


class StateCodec:
    """Encodes and decodes one group's states. `empty_rows` shows the column types of each summary."""

    def __init__(self, summaries: Iterable[Summary], empty_rows: Iterable[SummaryRows]) -> None:
        self._summaries, self._empty_rows = list(summaries), list(empty_rows)
        self._packer = Packer([rows.to_lists().type for rows in self._empty_rows], bytes(HEAD_BYTES))

    def encode(self, parts: Sequence[SummaryRows]) -> Column:
        """Packs the rows of every summary into one layer for each key. A key with no rows gets null."""
        latest_ms = np.full(len(parts[0].timeline.key_offsets) - 1, -NEVER)
        for part in parts:
            part.timeline.raise_to_latest(latest_ms)
        packed = self._packer.pack([part.to_lists() for part in parts])
        return as_layers(packed, latest_ms).null_unless(latest_ms > -NEVER)

    def decode(self, states: Column) -> Iterator[SummaryRows]:
        """Returns the rows of each summary in turn. Raises `StateError` if a state is damaged."""
        packed, starts = Layers.of(states)
        lists = self._packer.unpack(packed)
        if len(packed) > len(states):  # Some state has several layers, whose lists are read as one.
            lists = [Column.lists(rows.offsets[starts], rows.children[0]) for rows in lists]
        return map(validated, self._summaries, map(SummaryRows.from_lists, self._empty_rows, lists))
