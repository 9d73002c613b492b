"""A warm request with logging on, against `get_online_features` on SQLite."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import feather

import skewless
from benchmarks.feast.repo import SQLITE, feast_name, fill_repo, turns
from benchmarks.harness import Contest, Timed, load_project, scaled
from benchmarks.request import DEFINITIONS, items_and_slates, matrix_of, request_each, task_of

# Skewless makes many more, or its turn would end before it had paid for writing its log.
_FEAST_REQUESTS = 50


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    items, slates = items_and_slates(scale, scaled(2000, scale))
    last_slates = slates[-_FEAST_REQUESTS:]
    plan = load_project(folder, DEFINITIONS)
    fill_repo(repo := folder / "feast", items, SQLITE)
    (repo / "slates.json").write_text(json.dumps(last_slates))
    with (
        skewless.Online(plan, folder / "state") as online,
        turns(repo, "lookup") as feast,
    ):
        online.ingest("items", items)
        yield Contest(
            task_of(items),
            partial(request_each, online, slates),
            {f"{feast_name()}, SQLite": partial(_stretched, feast, len(slates) / len(last_slates))},
            _check,
            tasks_per_run=len(slates),
            target=1 / 150,
        )
        assert online.stats()["records_dropped"] == 0, "some requests were spared the cost of their log"


def _stretched(turn: Callable[[], Timed], times: float) -> Timed:
    answer, seconds = turn()
    return Timed(answer, seconds * times)


def _check(dense: np.ndarray, answer: Path) -> None:
    np.testing.assert_array_equal(dense, matrix_of(feather.read_table(answer)).astype(np.float32))
