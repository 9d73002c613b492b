"""A look into the store from beside its writer, to find out what an unverified row was served."""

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
    """The scene's features, with those of the impression stage as the store's present state gives them.

    That is what was served only for keys that have not changed since, which the digest can tell.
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
