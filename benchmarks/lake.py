"""A backfill from a Delta table and from an Iceberg table, against one from a copy of its files."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import skewless
from benchmarks.backfill import DEFINITIONS, history
from benchmarks.harness import KEYED_EVENTS, Contest, load_project, scaled
from skewless.pipelines.specs.definitions import DAY_MS

TARGET = 1.25


def contests(folder: Path, scale: float) -> Iterator[Contest]:
    rng = np.random.default_rng(0)
    events, rows = history(rng, scaled(10_000_000, scale), scaled(1_000_000, scale), scaled(100_000, scale))
    events = events.append_column("day", pc.divide(events["t"], DAY_MS).cast(pa.int32()).cast(pa.date32()))
    pq.write_table(rows, requests := folder / "rows.parquet")
    for name, write in {"Delta": _write_delta, "Iceberg": _write_iceberg}.items():
        table = write(folder / name, events)
        files = sorted(table.rglob("*.parquet"))
        (plain := folder / name / "plain").mkdir()
        for number, file in enumerate(files):
            shutil.copy(file, plain / f"{number:03d}.parquet")
        projects = [_project(folder / name / f"from_{path.name}", path) for path in (table, plain)]
        ours, peer = (partial(skewless.backfill, skewless.load(project), "s", rows) for project in projects)
        task = f"{name}, 12 windows: {len(events):,} events in {len(files)} files, {len(rows):,} requests"
        yield Contest(task, ours, {"The same files as plain Parquet": peer}, _check, target=TARGET)
        ours, peer = (partial(_by_command, project, requests) for project in projects)
        task = "The same as a command, which also imports the table's library"
        yield Contest(task, ours, {"The same files as plain Parquet": peer}, _check_files, target=TARGET)


def _write_delta(folder: Path, events: pa.Table) -> Path:
    from deltalake import write_deltalake

    for day in events["day"].unique():
        write_deltalake(
            folder / "events", events.filter(pc.field("day") == day), mode="append", partition_by="day"
        )
    return folder / "events"


def _write_iceberg(folder: Path, events: pa.Table) -> Path:
    from pyiceberg.catalog import load_catalog

    folder.mkdir()
    catalog = load_catalog("benchmark", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
    catalog.create_namespace("db")
    table = catalog.create_table("db.events", events.schema)
    table.update_spec().add_identity("day").commit()
    for day in events["day"].unique():
        table.append(events.filter(pc.field("day") == day))
    return folder / "db" / "events"


def _project(folder: Path, events: Path) -> Path:
    folder.mkdir()
    load_project(folder, {**DEFINITIONS, "sources": {"events": {**KEYED_EVENTS, "path": str(events)}}})
    return folder


def _by_command(project: Path, rows: Path) -> Path:
    arguments = ["backfill", project, "--scene", "s", "--rows", rows, "--out", out := project / "out.parquet"]
    command = [sys.executable, "-c", "from skewless.jobs.cli import main; main()", *arguments]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return out


def _check(ours: pa.Table, peer: pa.Table) -> None:
    if not ours.equals(peer) or not pc.sum(ours["count_7d"]).as_py():
        raise AssertionError("the table and its files give different features")


def _check_files(ours: Path, peer: Path) -> None:
    _check(pq.read_table(ours), pq.read_table(peer))
