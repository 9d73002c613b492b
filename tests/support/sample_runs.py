"""A small feed project that is served, shown and clicked, for tests of the sample join."""

import copy
from collections.abc import Sequence
from pathlib import Path

import skewless
from skewless.offline.lookup.history import History
from skewless.offline.samples.build import Samples, build_samples
from tests.support.engines import assert_same_in_parts
from tests.support.projects import write_project
from tests.support.timeline import Clock, batches_at_arrival, play, timeline

START_MS = 1_700_000_000_000
LONG_AFTER_MS = START_MS + 10**6


def events(name: str, **columns: str) -> dict:
    return {
        "kind": "events",
        "path": f"{name}.jsonl",
        "time": {"column": "t", "unit": "ms"},
        "columns": columns,
    }


_FEED = {
    "sources": {
        "shows": events("shows", request_id="string", user="string", item="int64", position="int64"),
        "clicks": events("clicks", request_id="string", user="string", item="int64", dwell="float64"),
        "items": events("items", item="int64", price="float64") | {"kind": "table"},
    },
    "groups": {
        "activity": {
            "source": "clicks",
            "key": ["user"],
            "features": {"clicks": {"agg": "count", "windows": ["1h"]}},
        },
        "profile": {"source": "items", "key": ["item"], "features": {"price": {"column": "price"}}},
    },
    "features": {"double": "price * 2"},
    "scenes": {
        "s": {
            "request": {"user": "string"},
            "candidate": {"item": "int64"},
            "features": ["clicks_1h", "double"],
            "impressions": {"source": "shows", "within": "1s", "keep": ["position"]},
            "labels": {"clicked": {"source": "clicks", "within": "2s"}},
        }
    },
}


def feed(**scene: object) -> dict:
    """The definitions, with the given parts of the scene replaced."""
    definitions = copy.deepcopy(_FEED)
    definitions["scenes"]["s"] |= scene
    return definitions


def record(request_id: str | None, item: int | None, after_ms: int, **more: object) -> dict:
    """A win, an impression or a click."""
    defaults = {"user": "u", "position": None, "dwell": None}
    return {"request_id": request_id, "item": item, "t": START_MS + after_ms} | defaults | more


def serve(
    folder: Path, definitions: dict, wins: list[dict], ingested: dict[str, list[dict]] | None = None
) -> Path:
    """Logs the wins in the state folder that it returns. Wins of one id and time are one request."""
    plan, clock = _plan(folder, definitions, {}), Clock()
    rows = [{**win, "request_time": win["t"]} for win in wins]
    with skewless.Online(plan, folder / "state", clock=clock) as online:
        play(online, clock, plan.scene("s"), timeline(batches_at_arrival(plan, ingested or {}), rows))
    return folder / "state"


def samples_of(folder: Path, definitions: dict, data: dict[str, list[dict]], **options) -> Samples:
    """From the state in `folder` if there is one. Every engine must give what one process does."""
    plan, state = _plan(folder, definitions, data), folder / "state"
    options = {"state": state if state.exists() else None, "until_ms": LONG_AFTER_MS} | options
    samples = build_samples(plan, "s", History(plan), **options)
    if "clock" not in options:
        assert_same_in_parts(samples, folder, plan, "s", **options)
    return samples


def warning_with(text: str, warnings: Sequence[str]) -> str:
    [found] = [warning for warning in warnings if text in warning]
    return found


def _plan(folder: Path, definitions: dict, data: dict[str, list[dict]]):
    project = folder / "project"
    project.mkdir(parents=True, exist_ok=True)
    leaves = [name for name, source in definitions["sources"].items() if "union" not in source]
    return write_project(project, definitions, {name: data.get(name, []) for name in leaves})
