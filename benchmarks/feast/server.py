"""Requests a second and latency, beside Feast's feature server in the fastest of its forms."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import click
import numpy as np
import pyarrow as pa

import skewless
from benchmarks.environments import python_of
from benchmarks.feast.repo import NO_REPORTING, SQLITE, feast_name, fill_repo
from benchmarks.harness import Result, load_project, scaled
from benchmarks.request import DEFINITIONS, items_and_slates, matrix_of
from benchmarks.service.load import Load, Target, best_seconds, first_answer, run_load
from benchmarks.service.servers import running, skewless_service, wait_for
from skewless.online.service.encoding import ARROW
from tests.support.ports import free_port

_ROUNDS = 3
_SLATES = 500
_WORKERS = 2
_CONNECTIONS = 8
_FEAST_TUNING = ["--no-access-log", "--gc-freeze", "--max-requests", 0, "--registry_ttl_sec", 3600]


def contests(folder: Path, scale: float) -> Iterator[Result]:
    if missing := [program for program in ("wrk", "redis-server") if not shutil.which(program)]:
        raise click.ClickException(f"install {' and '.join(missing)}: apt-get install {' '.join(missing)}")
    items, slates = items_and_slates(scale, _SLATES)
    with _ours(folder, items, slates) as ours, _feast(folder, items, slates) as forms:
        answers = [first_answer(ours[0])["features"], *(_columns(first_answer(form)) for form in forms)]
        for answer in answers:
            np.testing.assert_array_equal(matrix_of(answer), matrix_of(items)[slates[0]])
        sides, seconds = [min(forms, key=best_seconds), *ours], max(scaled(8, scale), 2)
        for side in sides:
            run_load(side, folder, 2, _CONNECTIONS)
        rounds = [[run_load(side, folder, seconds, _CONNECTIONS) for side in sides] for _ in range(_ROUNDS)]
    (peer, peer_loads), *our_loads = zip(sides, zip(*rounds, strict=True), strict=True)
    for side, loads in our_loads:
        seconds_each = (tuple(1 / load.per_s for load in one) for one in (loads, peer_loads))
        yield Result(_summary(side, loads), _summary(peer, peer_loads), *seconds_each, target=1 / 30)


def _summary(side: Target, loads: tuple[Load, ...]) -> str:
    per_s, p50_ms, p99_ms = map(median, zip(*loads, strict=True))
    return f"{side.name}: {per_s:,.0f} a second, p50 {p50_ms:,.1f} ms, p99 {p99_ms:,.0f} ms"


@contextmanager
def _ours(folder: Path, items: pa.Table, slates: list[list[int]]) -> Iterator[list[Target]]:
    (project := folder / "skewless").mkdir()
    with skewless.Online(load_project(project, DEFINITIONS), project / "state") as online:
        online.ingest("items", items)
    bodies = [{"request": {"user": "u1"}, "candidates": {"item": slate}} for slate in slates]
    with skewless_service(project, _WORKERS) as service:
        url = f"{service}/v1/scenes/s/features"
        yield [
            Target("JSON", url, bodies),
            Target("Arrow", url, bodies, ARROW),
            Target("Arrow tensors", url, [{**body, "layout": "tensors"} for body in bodies], ARROW),
        ]


@contextmanager
def _feast(folder: Path, items: pa.Table, slates: list[list[int]]) -> Iterator[list[Target]]:
    redis_port = free_port()
    stores = {
        "SQLite": SQLITE,
        "Redis": {"type": "redis", "connection_string": f"127.0.0.1:{redis_port}"},
    }
    with ExitStack() as servers:
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
        servers.enter_context(running(redis, folder))
        feast, forms = python_of("Feast").with_name("feast"), []
        for store, settings in stores.items():
            repo, port = folder / store, free_port()
            fill_repo(repo, items, settings)
            command = [feast, "serve", "--port", port, "--workers", _WORKERS, *_FEAST_TUNING]
            process = servers.enter_context(running(command, repo, **NO_REPORTING))
            wait_for(f"http://127.0.0.1:{port}/health", process, repo)
            # Feast fills its precomputed vectors only in a store that it can scan.
            for service in ("plain", "precomputed") if store == "Redis" else ("plain",):
                bodies = [{"feature_service": service, "entities": {"item": slate}} for slate in slates]
                url = f"http://127.0.0.1:{port}/get-online-features"
                forms.append(Target(f"{feast_name()}, {store}, {service}", url, bodies))
        yield forms


def _columns(answer: dict) -> dict[str, list]:
    columns = (result["values"] for result in answer["results"])
    return dict(zip(answer["metadata"]["feature_names"], columns, strict=True))
