"""The bytes that the stage logs take, against logging whole rows in the same encoding and compression."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import skewless
from benchmarks import marketplace
from benchmarks.harness import Result, load_project, scaled
from benchmarks.marketplace import NOW_MS, Marketplace
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.columns.arrow import from_table
from skewless.pipelines.formats.encoding.columnar import encode_column
from skewless.pipelines.formats.encoding.sections import encode_section

WINNERS = 10
REQUESTS_PER_FRAME = 200


def contests(folder: Path, scale: float) -> Iterator[Result]:
    world, state = Marketplace.of_scale(scale), folder / "state"
    plan, frames = load_project(folder, marketplace.DEFINITIONS), scaled(10, scale)
    every_candidate = winners_only = 0
    with skewless.Online(plan, state, clock=lambda: NOW_MS) as online:
        for source, rows in world.history(scaled(2_000_000, scale)).items():
            online.ingest(source, rows)
        for _ in range(frames):
            rows, winners = zip(
                *(_call(online, world, *r) for r in world.requests(REQUESTS_PER_FRAME)), strict=True
            )
            online.flush()
            every_candidate += _encoded_bytes(pa.concat_tables(rows))
            winners_only += _encoded_bytes(pa.concat_tables(winners))
    reader, requests = StateReader(state), frames * REQUESTS_PER_FRAME
    assert len(reader.logs("s")[0].wins.call) == WINNERS * requests
    ours = (reader.log_bytes("s") / requests,)
    task = f"A request of {marketplace.CANDIDATES} candidates and {WINNERS} winners"
    yield Result(task, "Every candidate's row", ours, (every_candidate / requests,), 1 / 50, in_bytes=True)
    yield Result("The same", "The winners' rows", ours, (winners_only / requests,), 1 / 3, in_bytes=True)


def _call(
    online: skewless.Online, world: Marketplace, user: int, items: list[int]
) -> tuple[pa.Table, pa.Table]:
    served = online.request("s", {"user": user, "device": "ios"}, {"item": items})
    winners = world.rng.choice(len(items), WINNERS, replace=False)
    online.won(served, winners)
    identity = {
        "request_id": [served.request_id] * len(items),
        "user": np.full(len(items), user),
        "item": items,
    }
    rows = pa.table(identity | dict(zip(marketplace.FEATURES, served.to_arrow().columns, strict=True)))
    return rows, rows.take(winners)


def _encoded_bytes(rows: pa.Table) -> int:
    return sum(len(encode_section(encode_column(column))) for column in from_table(rows).values())
