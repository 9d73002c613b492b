"""The request path: one scene's features from the store, all as of one commit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from skewless.online.keyspace import HEAD_KEY, Head
from skewless.online.states import GroupState
from skewless.online.stores import Reader
from skewless.pipelines.column import Column
from skewless.pipelines.datatypes import TIMESTAMP
from skewless.pipelines.expressions import REQUEST_TIME
from skewless.pipelines.kernel import Bools
from skewless.pipelines.packing import join_bytes
from skewless.pipelines.scene_program import KeyedRead, SceneProgram
from skewless.pipelines.specs import Scene


class Looked(NamedTuple):
    """`columns` has the inputs and every feature. One that depends on the request alone has one row."""

    columns: dict[str, Column]
    time_ms: int
    pin: int
    capped: Counter[str]
    hits: dict[str, Bools]


class StoreMoved(Exception):
    """A commit landed that makes the reads so far unfit to serve together."""


class SceneLookup:
    def __init__(self, scene: Scene, store: Reader) -> None:
        self._store = store
        self._program = SceneProgram(scene)
        self._groups = {read.group.name: GroupState(read.group) for read in scene.reads}

    def at(self, time_ms: int, columns: Mapping[str, Column], length: int) -> Looked:
        """Raises `StoreMoved` if a commit is later than `time_ms`, or lands between two levels of reads."""
        heads: list[Head] = []
        capped: Counter[str] = Counter()
        hits: dict[str, Bools] = {}

        def read(reads: Sequence[KeyedRead]) -> list[Mapping[str, Column]]:
            states = [self._groups[keyed.read.group.name] for keyed in reads]
            keys = [HEAD_KEY]
            for state, keyed in zip(states, reads, strict=True):
                keys += state.keyspace.keys(keyed.keys)
            values = self._store.get(keys)
            heads.append(head := Head.decode(values[0]))
            if head.time_ms > time_ms or head != heads[0]:
                raise StoreMoved
            features: list[Mapping[str, Column]] = []
            stop = 1
            for state, keyed in zip(states, reads, strict=True):
                start, stop = stop, stop + len(keyed.keys[0])
                reading = state.engine.read_states(
                    join_bytes(values[start:stop]), time_ms, keyed.read.features
                )
                features.append(reading.features)
                hits[keyed.read.group.name] = reading.hits
                if reading.capped:
                    capped.update(reading.capped)
            return features

        inputs = {**columns, REQUEST_TIME: Column.ints(np.array([time_ms]), type=TIMESTAMP)}
        results = self._program.run(inputs, length, read)
        return Looked(results, time_ms, heads[0].commit if heads else 0, capped, hits)
