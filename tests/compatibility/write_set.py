"""Writes a stored set: every format, as this code writes it. Run `python -m tests.compatibility.write_set`.

A release's set is never written again. When a format changes, raise `NAME`, so that both sets are tested.
"""

import gzip
import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import yaml

import skewless
from skewless.jobs.admin.materialize import leaves_of
from skewless.offline.lookup.history import History
from skewless.online.ingest.bulk_load import HistoryPart
from skewless.online.serving.runtime import Runtime
from skewless.pipelines.columns.column import Column
from tests.compatibility import world
from tests.compatibility.playing import ADS, FEED, PROJECT, STATE, serve, stream_samples
from tests.compatibility.world import LOADED_UNTIL, SERVED_UNTIL, STREAMED_UNTIL, ms
from tests.support.cli import run
from tests.support.layers import always_layered
from tests.support.onnx_models import deploy, linear
from tests.support.projects import write_project

SETS = Path(__file__).with_name("stored")
NAME = "1"

_LATER_SCENE = "scenes: {later: {candidate: {ad: int64}, features: [shown_1h]}}\n"


def write_set(folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="skewless-") as home, chdir(home), always_layered():
        _write_project()
        _load_history()
        serve(LOADED_UNTIL, STREAMED_UNTIL)
        stream_samples(STREAMED_UNTIL, "--until", ms(STREAMED_UNTIL - 1))
        serve(STREAMED_UNTIL, SERVED_UNTIL)
        recorded = _change_state()
        _write_samples()
        run("backup", "--state", STATE, "--out", "backup.tar")
        Path("backup.tar.gz").write_bytes(gzip.compress(Path("backup.tar").read_bytes()))
        feed = skewless.Feed("samples.parquet", batch_size=4)
        recorded["cursor"] = feed.cursor(next(iter(feed)).position)
        Path("recorded.json").write_text(json.dumps(recorded, indent=2) + "\n")
        # RocksDB's diaries are large, are never read, and name the machine.
        shutil.copytree(home, folder, ignore=shutil.ignore_patterns("LOG*", "OPTIONS-*", "backup.tar"))


def _write_project() -> None:
    definitions = world.definitions()
    unfitted = {section: definitions.pop(section) for section in ("fitted", "features", "scenes")}
    write_project(PROJECT, definitions, world.history())
    (PROJECT / "scenes.yaml").write_text(yaml.safe_dump(unfitted, sort_keys=False))
    run("fit", PROJECT)
    deploy(skewless.load(PROJECT), linear([0.0, 0.0, 1.0, 0.0]))


def _load_history() -> None:
    plan = skewless.load(PROJECT)
    history = History(plan, {"users": [*world.history()["users"], world.FORGOTTEN_USER]})
    read = [(leaf, history.read(leaf)) for leaf in leaves_of(plan.groups.values()).values()]
    until_ms = ms(LOADED_UNTIL - 10)
    with Runtime(plan, STATE, lambda: until_ms) as runtime:
        runtime.state.materialize(
            lambda: [
                HistoryPart(leaf, rows.take(np.flatnonzero(rows.arrival_ms <= until_ms)))
                for leaf, rows in read
            ],
            {},
        )


def _change_state() -> dict[str, object]:
    """Leaves a second plan, a forgotten key, a bad row, a kept model, and a win that outlived its process."""
    (PROJECT / "later.yaml").write_text(_LATER_SCENE)
    run("apply", PROJECT, "--state", STATE)
    run("forget", "--state", STATE, "--key", f"user={world.FORGOTTEN_USER['user']}")
    run("gc", "--state", STATE, "--now", ms(SERVED_UNTIL))
    plan, now_ms = skewless.load(PROJECT), ms(SERVED_UNTIL - 10)
    with skewless.Online(plan, STATE, clock=lambda: now_ms) as online:
        online.ingest("shows", [world.history()["shows"][0], {"t": "noon"}])
        scores = online.rank("feed", {"user": "u0"}, ADS, k=1).scores.tolist()
    with Runtime(plan, STATE, lambda: now_ms) as runtime:
        calls = (
            runtime.request(plan.scene("later"), {"ad": Column.ints(np.arange(1, 3))}, 2, id) for id in "ab"
        )
        won, token = map(runtime.token, calls)
    with Runtime(plan, STATE, lambda: now_ms) as runtime:
        runtime.won_by_token(runtime.parsed_token(won), np.arange(1), {})
    return {"token": token, "scores": scores}


def _write_samples() -> None:
    samples = ("samples", *FEED, "--until", ms(world.END))
    run(*samples, "--out", "samples.parquet")
    run(*samples, "--out", "by_request.parquet", "--layout", "request")
    run(*samples, "--out", "days", "--from", "2025-03-01")
    run(*samples, "--out", "samples.tfrecord")


if __name__ == "__main__":
    if (SETS / NAME).exists():
        raise SystemExit(f"set {NAME} exists: raise NAME, or delete the set if no release has had it")
    write_set(SETS / NAME)
