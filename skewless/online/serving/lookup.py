"""Computes one scene's features from the store, all as of one commit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.online.serving.reads import ConcurrentCommit, DirectReads
from skewless.online.stores import Head
from skewless.pipelines.columns import TIMESTAMP, Column
from skewless.pipelines.execution import KeyedRead, SceneProgram
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import REQUEST_TIME, Scene


class BeforeHorizon(Exception):
    """The request's time is before the store's horizon, so the store cannot answer exactly."""

    def __init__(self, horizon_ms: int) -> None:
        self.horizon_ms = horizon_ms


class LookupResult(NamedTuple):
    """A request's features, and the commit that they are as of, its `pin`.

    `columns` has the inputs and every feature. One that depends on the request alone has one row. `capped`
    counts by feature the values that were past their cap, and `hits` marks by group the keys that were found.
    """

    columns: dict[str, Column]
    time_ms: int
    pin: int
    capped: Counter[str]
    hits: dict[str, Bools]


class SceneLookup:
    """Runs a scene's program. It reads once, and once more for each level of keys that are features."""

    def __init__(self, scene: Scene, reads: DirectReads) -> None:
        self._reads = reads
        self._program = SceneProgram(scene)

    def at(self, time_ms: int, columns: Mapping[str, Column], length: int) -> LookupResult:
        """Computes the features as of `time_ms`.

        Raises `ConcurrentCommit` if a commit lands between two reads, and `BeforeHorizon` if the time is too
        early.
        """
        heads: list[Head] = []
        capped: Counter[str] = Counter()
        hits: dict[str, Bools] = {}

        def check_head(head: Head) -> None:
            heads.append(head)
            if head != heads[0]:
                raise ConcurrentCommit
            if time_ms < head.horizon_ms:
                raise BeforeHorizon(head.horizon_ms)

        def read(reads: Sequence[KeyedRead]) -> list[Mapping[str, Column]]:
            readings = self._reads.read(reads, time_ms, check_head)
            for keyed, reading in zip(reads, readings, strict=True):
                hits[keyed.read.group.name] = reading.hits
                if reading.capped:
                    capped.update(reading.capped)
            return [reading.features for reading in readings]

        inputs = {**columns, REQUEST_TIME: Column.ints(np.array([time_ms]), type=TIMESTAMP)}
        results = self._program.run(inputs, length, read)
        return LookupResult(results, time_ms, heads[0].commit if heads else 0, capped, hits)
