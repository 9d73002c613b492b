"""Requests a second and latency, beside Feast's feature server in the fastest of its forms."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

import skewless
from benchmarks.harness import load_project
from benchmarks.request import CANDIDATES, DEFINITIONS, FEATURES
from benchmarks.service.load import Load, Target, best_seconds, first_answer, run_load
from benchmarks.service.servers import free_port, running, skewless_service, wait_for
from benchmarks.tables import machine
from skewless.online.service.messages import ARROW

_ITEMS = 5000
_SLATES = 500
_WORKERS = 2
_CONNECTIONS = 8
_NO_REPORTING = {"FEAST_USAGE": "False"}
_FEAST_TUNING = ["--no-access-log", "--gc-freeze", "--max-requests", 0, "--registry_ttl_sec", 3600]


def compare(folder: Path, feast_bin: Path, seconds: int, rounds: int) -> str:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(_ITEMS, len(FEATURES)))
    items = pa.table({"item": np.arange(_ITEMS), **dict(zip(FEATURES, values.T, strict=True))})
    slates = [rng.choice(_ITEMS, CANDIDATES, replace=False).tolist() for _ in range(_SLATES)]
    with _ours(folder, items, slates) as ours, _feast(folder, feast_bin, items, slates) as forms:
        answers = [first_answer(ours[0])["features"], *(_columns(first_answer(form)) for form in forms)]
        for answer in answers:
            np.testing.assert_array_equal(np.array([answer[name] for name in FEATURES]).T, values[slates[0]])
        trials = {form.name: best_seconds(form) for form in forms}
        sides = [min(forms, key=lambda form: trials[form.name]), *ours]
        for side in sides:
            run_load(side, folder, 2, _CONNECTIONS)
        loads = [[run_load(side, folder, seconds, _CONNECTIONS) for side in sides] for _ in range(rounds)]
    tried = "; ".join(f"{form.name.partition(', ')[2]}: {trials[form.name] * 1000:.0f} ms" for form in forms)
    return "\n".join(
        [
            "| Server | Requests a second | Times Feast's (range) | p50 | p99 |",
            "|---|--:|--:|--:|--:|",
            *(_line(side.name, place, loads) for place, side in enumerate(sides)),
            "",
            f"{rounds} rounds of {seconds} s on {machine()}.",
            f"The load average at the end was {os.getloadavg()[0]:.1f}.",
            f"Feast's quickest single request in each form: {tried}.",
        ]
    )


def _line(name: str, place: int, rounds: list[list[Load]]) -> str:
    per_s, p50_ms, p99_ms = map(median, zip(*(loads[place] for loads in rounds), strict=True))
    ratios = [loads[place].per_s / loads[0].per_s for loads in rounds]
    ratio = f"**{median(ratios):.1f}** ({min(ratios):.1f} to {max(ratios):.1f})" if place else ""
    return f"| {name} | {per_s:,.0f} | {ratio} | {p50_ms:.1f} ms | {p99_ms:.1f} ms |"


@contextmanager
def _ours(folder: Path, items: pa.Table, slates: list[list[int]]) -> Iterator[list[Target]]:
    (project := folder / "skewless").mkdir()
    with skewless.Online(load_project(project, DEFINITIONS), project / "state") as online:
        online.ingest("items", items)
    bodies = [{"request": {"user": "u1"}, "candidates": {"item": slate}} for slate in slates]
    with skewless_service(project, _WORKERS) as service:
        url = f"{service}/v1/scenes/s/features"
        yield [
            Target("Skewless, JSON", url, bodies),
            Target("Skewless, Arrow", url, bodies, ARROW),
            Target("Skewless, Arrow tensors", url, [{**body, "layout": "tensors"} for body in bodies], ARROW),
        ]


@contextmanager
def _feast(folder: Path, feast_bin: Path, items: pa.Table, slates: list[list[int]]) -> Iterator[list[Target]]:
    redis_port = free_port()
    stores = {
        "SQLite": {"type": "sqlite", "path": "online.db"},
        "Redis": {"type": "redis", "connection_string": f"127.0.0.1:{redis_port}"},
    }
    version = [
        feast_bin / "python",
        "-c",
        "import importlib.metadata as m; print(m.version('feast'), end='')",
    ]
    name = f"Feast {subprocess.check_output(version, text=True)}"
    with ExitStack() as servers:
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--save", ""]
        servers.enter_context(running(redis, folder))
        forms = []
        for store, settings in stores.items():
            repo, port = folder / store, free_port()
            _fill_repo(repo, feast_bin, items, settings)
            command = [feast_bin / "feast", "serve", "--port", port, "--workers", _WORKERS, *_FEAST_TUNING]
            process = servers.enter_context(running(command, repo, **_NO_REPORTING))
            wait_for(f"http://127.0.0.1:{port}/health", process, repo)
            # Feast fills its precomputed vectors only in a store that it can scan.
            for service in ("plain", "precomputed") if store == "Redis" else ("plain",):
                bodies = [{"feature_service": service, "entities": {"item": slate}} for slate in slates]
                url = f"http://127.0.0.1:{port}/get-online-features"
                forms.append(Target(f"{name}, {store}, {service}", url, bodies))
        yield forms


def _fill_repo(repo: Path, feast_bin: Path, items: pa.Table, online_store: dict[str, str]) -> None:
    repo.mkdir()
    times = pa.array(np.full(len(items), int(time.time()) - 60), pa.timestamp("s", "UTC"))
    pq.write_table(items.append_column("time", times), repo / "items.parquet")
    settings = {
        "project": "bench",
        "provider": "local",
        "registry": {"path": "registry.db", "cache_ttl_seconds": 3600},
        "online_store": online_store,
        "entity_key_serialization_version": 3,
    }
    (repo / "feature_store.yaml").write_text(yaml.safe_dump(settings))
    script = Path(__file__).with_name("feast_repo.py")
    with running([feast_bin / "python", script], repo, **_NO_REPORTING) as process:
        if process.wait():
            raise RuntimeError(f"Feast could not be filled:\n{(repo / 'servers.log').read_text()[-3000:]}")


def _columns(answer: dict) -> dict[str, list]:
    columns = (result["values"] for result in answer["results"])
    return dict(zip(answer["metadata"]["feature_names"], columns, strict=True))
