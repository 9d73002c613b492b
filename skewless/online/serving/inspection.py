"""Reads the embedded store without opening the state, so that `check` can explain an unverified row."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from skewless.online.ingest import GroupState
from skewless.online.stores import RocksStore
from skewless.pipelines.columns import TIMESTAMP, Column, join_bytes
from skewless.pipelines.execution import KeyedRead, SceneProgram
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.jit import Ints
from skewless.pipelines.specs import REQUEST_TIME, Scene


def stored_now(scene: Scene, state: Path, columns: Mapping[str, Column], time_ms: Ints) -> dict[str, Column]:
    """Computes the scene's features, with those of the impression stage read from the store as it is now.

    That equals what was served only for keys that have not changed since. The digest tells which those are.
    """
    logged = {name: columns[name] for name in {**scene.logged_per_request, **scene.logged_per_winner}}
    with closing(RocksStore(state / layout.STORE, "read")) as store:

        def read(reads: Sequence[KeyedRead]) -> list[Mapping[str, Column]]:
            return [read_one(keyed, GroupState(keyed.read.group)) for keyed in reads]

        def read_one(keyed: KeyedRead, group: GroupState) -> Mapping[str, Column]:
            states = join_bytes(store.get(group.keyspace.keys(keyed.keys)))
            times = time_ms if keyed.rows is None else time_ms[keyed.rows]
            return group.engine.read_states(states, times, keyed.read.features).features

        inputs = {**logged, REQUEST_TIME: Column.ints(time_ms, type=TIMESTAMP)}
        results = SceneProgram(scene, given=logged).run(inputs, len(time_ms), read)
    return {name: column.broadcast(len(time_ms)) for name, column in results.items()}
