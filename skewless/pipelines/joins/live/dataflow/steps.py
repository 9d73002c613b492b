"""Defines the interface between a step of the live join and the runner that calls it."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import Flow
from skewless.pipelines.joins.live.dataflow.watermarks import NEVER_MS


class WatermarkAdvance(NamedTuple):
    """A step's watermark before and after this call. Records from before a watermark should all have come."""

    from_ms: int
    to_ms: int


class JoinStep(ABC):
    """A step receives the channels named in `inputs`. All rows with one `KEY` must reach the same bucket."""

    name: str
    inputs: Collection[str]

    def run(self, state: PendingState, flow: Flow, watermark_ms: int) -> int:
        """Takes this step's records from `flow`, adds its results, and returns its watermark.

        A step's watermark never falls.
        """
        key = f"watermark {self.name}".encode()
        before_ms = int(state.get(key) or NEVER_MS)
        advance = WatermarkAdvance(before_ms, max(before_ms, watermark_ms))
        if advance.to_ms > before_ms or any(flow.channels.get(channel) for channel in self.inputs):
            state.put(key, b"%d" % advance.to_ms)
            self._step(state, flow, advance)
        return advance.to_ms

    @abstractmethod
    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None: ...
