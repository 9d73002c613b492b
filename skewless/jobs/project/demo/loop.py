"""Runs the demo: simulate, serve, join, check, and measure what the three stages saved."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from skewless.consistency.check import check
from skewless.consistency.report import write_report
from skewless.errors import InputError
from skewless.feature_defs.compiler import load
from skewless.files import write_text
from skewless.jobs.admin.replay import replay
from skewless.jobs.project.demo import faults
from skewless.jobs.project.demo.traffic import simulate
from skewless.offline.io.writers import write_table
from skewless.offline.lookup import History, StateReader, features_at, request_rows
from skewless.offline.samples import build_samples
from skewless.pipelines.columns import from_table, match_codes, pack
from skewless.pipelines.formats.encoding import encode_column, encode_section
from skewless.pipelines.specs import Scene

_SCENE = "feed"
_MARKER = ".skewless-demo"
_DEFINITIONS = Path(__file__).with_name("skewless.yaml")
_ROWS_FILE = "data/requests.parquet"
_FILES = {"items": "data/items.csv", "shows": "data/shows.csv", "clicks": "data/clicks.csv"}


def run_demo(folder: Path, requests: int, seed: int, *, with_faults: bool = False) -> dict[str, Any]:
    """Leaves the project, its data, state, samples and report in `folder`, and returns what it measured."""
    tables = simulate(requests, seed)
    _write_project(folder, faults.as_exported(tables) if with_faults else tables)
    plan, state = load(folder), folder / "state"
    scene, history = plan.scene(_SCENE), History(plan)
    rows = request_rows(scene, folder / _ROWS_FILE)
    ingested, lags_ms = (
        (History(plan, faults.as_ingested(tables)), faults.LAGS_MS) if with_faults else (history, {})
    )
    replayed = replay(plan, _SCENE, rows, state, ingested, lags_ms=lags_ms)
    last_show_ms = int(history.rows(plan.source("shows")).time_ms.max())
    until_ms = last_show_ms + scene.labels["clicked"].within_ms
    samples = build_samples(plan, _SCENE, history, state=state, until_ms=until_ms)
    write_table(samples.table, folder / "samples.parquet")
    if with_faults:
        write_text(faults.as_edited(_DEFINITIONS.read_text("utf-8")), folder / _DEFINITIONS.name)
    report = check(load(folder), _SCENE, state, history)
    write_report(report, folder / "report")
    return {
        "out": str(folder),
        "requests": replayed.summary["requests"],
        "candidates": replayed.summary["rows"],
        "winners": replayed.summary["winners"],
        "features": len(scene.features),
        **{name: samples.summary[name] for name in ("impressions", "samples", "verified")},
        "checked_rows": report.rows,
        "mismatched_rows": report.mismatched_rows,
        "passed": report.passed,
        "planted": faults.PLANTED if with_faults else {},
        "findings": {title: finding.rows for title, finding in report.findings.items()},
        "bytes_logged": StateReader(state).log_bytes(_SCENE),
        "bytes_logging_everything": _bytes_logging_everything(replayed.table),
        "naive_join": _naive_join_errors(scene, samples.table, history),
    }


def _write_project(folder: Path, tables: Mapping[str, pa.Table]) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise InputError(f"{folder} is not empty and holds no earlier demo; give --out a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    # Written in place, since a kill could leave a temporary file in a folder that is not yet marked.
    (folder / _MARKER).write_text("`skewless demo` replaces the files that it wrote in this folder.\n")
    if (folder / "state").exists():
        shutil.rmtree(folder / "state")
    write_text(_DEFINITIONS.read_text("utf-8"), folder / _DEFINITIONS.name)
    for name, table in tables.items():
        write_table(table, folder / _FILES.get(name, _ROWS_FILE))


def _bytes_logging_everything(served: pa.Table) -> int:
    """The size of a log of every candidate's features. It is a low estimate: one batch, and no framing."""
    columns = from_table(served.drop_columns("won"))
    return sum(len(encode_section(encode_column(column))) for column in columns.values())


def _naive_join_errors(scene: Scene, samples: pa.Table, history: History) -> dict[str, int]:
    """How the samples would differ had their features been read at the impression, not the request."""
    served = from_table(samples)
    inputs = {name: served[name] for name in scene.columns}
    late = features_at(scene, inputs, served["impression_time"].values, history.rows).columns
    wrong = np.empty((len(scene.features), samples.num_rows), np.bool_)
    for index, name in enumerate(scene.features):
        # Packed, a null equals a null and a list is one value.
        served_codes, late_codes, _ = match_codes([pack([served[name]])], [pack([late[name]])])
        wrong[index] = served_codes != late_codes
    return {
        "values": wrong.size,
        "wrong_values": int(wrong.sum()),
        "wrong_samples": int(wrong.any(axis=0).sum()),
    }
