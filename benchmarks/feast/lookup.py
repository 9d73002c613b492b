"""A request with logging on, against `get_online_features` on SQLite."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pyarrow import feather

from benchmarks.feast.repo import SQLITE, feast_name, fill_repo, turns
from benchmarks.harness import Contest, Timed, scaled
from benchmarks.request import items_and_slates, matrix_of, request_each, warm_then_cold

# Skewless makes many more, or its turn would end before it had paid for writing its log.
_FEAST_REQUESTS = 50


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    items, slates = items_and_slates(scale, scaled(2000, scale))
    last_slates = slates[-_FEAST_REQUESTS:]
    fill_repo(repo := folder / "feast", items, SQLITE)
    (repo / "slates.json").write_text(json.dumps(last_slates))
    with turns(repo, "lookup") as feast:
        peers = {f"{feast_name()}, SQLite": partial(_stretched, feast, len(slates) / len(last_slates))}
        for task, online, target in warm_then_cold(folder, items, 1 / 150):
            yield Contest(task, partial(request_each, online, slates), peers, _check, len(slates), target)


def _stretched(turn: Callable[[], Timed], times: float) -> Timed:
    answer, seconds = turn()
    return Timed(answer, seconds * times)


def _check(dense: np.ndarray, answer: Path) -> None:
    np.testing.assert_array_equal(dense, matrix_of(feather.read_table(answer)).astype(np.float32))
