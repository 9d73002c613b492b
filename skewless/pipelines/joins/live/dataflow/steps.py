"""What a runner needs to know of a step."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import NamedTuple

from skewless.pipelines.joins.live.dataflow.keyed_state import PendingState
from skewless.pipelines.joins.live.dataflow.records import Flow
from skewless.pipelines.joins.live.dataflow.watermarks import NEVER_MS


class WatermarkAdvance(NamedTuple):
    """The watermark of the step before, and of this one. Every record from before a watermark has come."""

    from_ms: int
    to_ms: int


class JoinStep(ABC):
    """`inputs` are the channels that it receives. Their rows must reach it bucketed by `KEY`."""

    name: str
    inputs: Collection[str]

    def run(self, state: PendingState, flow: Flow, watermark_ms: int) -> int:
        """Gives the step's watermark, which never falls."""
        key = f"watermark {self.name}".encode()
        before_ms = int(state.get(key) or NEVER_MS)
        advance = WatermarkAdvance(before_ms, max(before_ms, watermark_ms))
        if advance.to_ms > before_ms or any(flow.channels.get(channel) for channel in self.inputs):
            state.put(key, b"%d" % advance.to_ms)
            self._step(state, flow, advance)
        return advance.to_ms

    @abstractmethod
    def _step(self, state: PendingState, flow: Flow, advance: WatermarkAdvance) -> None: ...
