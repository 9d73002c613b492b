"""The starter project with a state that has served, and what can be seen of such a state."""

import shutil
import tempfile
from pathlib import Path

import skewless
from skewless.jobs.admin.live_state import live_plan
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.state.releases import live_lineup
from tests.support.cli import run

SCENE = ("--scene", "feed")
ROWS = ("--rows", "data/requests.csv")

# No window of these has an old end, so they tell at any time what a store holds.
PROBE = """
groups:
  user_totals: {source: clicks, key: [user_id], features: {user_clicks: {agg: count, windows: [all]}}}
scenes:
  probe:
    request: {user_id: string}
    candidate: {item_id: int64}
    features: [user_clicks_all, item_dwell_all, item_price]
"""


def serve_starter() -> None:
    """Into the working directory, with the state in `state`."""
    run("init", ".")
    Path("probe.yaml").write_text(PROBE)
    run("replay", ".", *SCENE, *ROWS, "--state", "state")


def probed(online: skewless.Online) -> list[dict]:
    requests = (online.request("probe", {"user_id": f"u{n}"}, {"item_id": [*range(1, 9)]}) for n in range(4))
    return [served.to_arrow().to_pydict() for served in requests]


def facts_of(state: Path) -> dict[str, object]:
    """What its readers and its store say. A copy is opened, since opening a state mends it."""
    if not (lineup := live_lineup(state)):
        return {}
    plan = live_plan(state)
    with tempfile.TemporaryDirectory() as folder:
        reader = StateReader(copy := shutil.copytree(state, Path(folder, "copy")))
        logs = reader.logs("feed")
        with skewless.Online(plan, copy) as online:
            facts = {f"rows of {name}": len(reader.archived(leaf)) for name, leaf in plan.sources.items()}
            if any(facts.values()) and "probe" in plan.scenes:
                facts["answers"] = probed(online)
    facts["requests"] = sum(len(log.requests.call) for log in logs)
    facts["wins"] = sum(len(log.wins.call) for log in logs)
    return {"plans": lineup, **{name: fact for name, fact in facts.items() if fact}}
