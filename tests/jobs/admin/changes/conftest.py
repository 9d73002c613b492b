import copy

import pytest

import skewless
from tests.support.projects import write_project

TIME = {"column": "t", "unit": "ms"}
DEFINITIONS = {
    "sources": {
        "clicks": {
            "kind": "events",
            "time": TIME,
            "columns": {"user": "string", "item": "int64", "dwell": "float64"},
        },
        "items": {"kind": "table", "time": TIME, "columns": {"item": "int64", "price": "float64"}},
        "shows": {"kind": "events", "time": TIME, "columns": {"request_id": "string", "item": "int64"}},
    },
    "groups": {
        "by_item": {
            "source": "clicks",
            "key": ["item"],
            "features": {"clicks": {"agg": "count", "windows": ["1d"]}},
        },
        "by_user": {
            "source": "clicks",
            "key": ["user"],
            "features": {"dwell": {"agg": "sum", "of": "dwell", "windows": ["1d"]}},
        },
        "profile": {"source": "items", "key": ["item"], "features": {"price": {"column": "price"}}},
    },
    "scenes": {
        "feed": {
            "request": {"user": "string"},
            "candidate": {"item": "int64"},
            "features": ["clicks_1d", "dwell_1d", "price"],
            "impressions": {"source": "shows", "within": "30m"},
        }
    },
}


class Project:
    """Definitions and data to edit, and a state. The clock stands at `now_ms`."""

    def __init__(self, folder):
        self.folder, self.state = folder / "project", folder / "state"
        self.definitions = copy.deepcopy(DEFINITIONS)
        self.data = {"clicks": [], "items": [], "shows": []}
        self.now_ms = 1_750_000_000_000

    def write(self):
        return write_project(self.folder, self.definitions, self.data)

    def add(self, name, source, key, **spec):
        """A group of one feature, which the scene serves. Gives that feature's name."""
        self.definitions["groups"][f"of_{name}"] = {"source": source, "key": [key], "features": {name: spec}}
        feature = f"{name}_{spec['windows'][0]}" if "windows" in spec else name
        self.definitions["scenes"]["feed"]["features"].append(feature)
        return feature

    def online(self, plan=None, store=None):
        return skewless.Online(plan or self.write(), self.state, clock=lambda: self.now_ms, store=store)

    def ingest(self, online, source, *rows):
        """Live, and into the source's file."""
        self.data[source] += rows
        online.ingest(source, list(rows))

    def serve(self, online, user="u1", item=1):
        """A request that wins and is shown. Gives its features."""
        request_id = f"r{len(self.data['shows'])}"
        served = online.request("feed", {"user": user}, {"item": [item]}, request_id=request_id)
        online.won(served)
        self.data["shows"].append({"request_id": request_id, "item": item, "t": self.now_ms + 1})
        return served.to_arrow().to_pylist()[0]

    def click(self, ago_ms, user="u1", item=1, dwell=1.0, **more):
        return {"t": self.now_ms - ago_ms, "user": user, "item": item, "dwell": dwell, **more}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def now(project, monkeypatch):
    """The project, with the commands on its clock."""
    for module in ("online.lifecycle.locked_state", "jobs.admin.changes.forget_key"):
        monkeypatch.setattr(f"skewless.{module}.wall_clock_ms", lambda: project.now_ms)
    return project
