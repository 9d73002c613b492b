"""The simulation must catch each of these bugs, for the right reason, and name the seed."""

import re
from contextlib import suppress

import numpy as np
import pytest

from skewless.files import durable
from skewless.files.durable import AppendFile
from skewless.offline.lookup import winners
from skewless.offline.samples import joined
from skewless.online.ingest import apply, commit
from skewless.online.ingest.dedupe import CountedIds
from skewless.online.ingest.remerge import Remerge
from skewless.online.serving.row_cache import RowCache
from skewless.online.stage_logs.segment_files import LogFiles
from skewless.online.stage_logs.writer import StageLog
from skewless.online.state.clocks import StateClock
from skewless.online.stores import sliced_writes
from tests.simulation.runs import SeedFailed


def nothing(real, *arguments):
    return None


def unsynced(suffix):
    return lambda real, file, data, sync: real(file, data, sync=sync and file.path.suffix != suffix)


def keeping_a_torn_tail(real, file, path, size=0):
    real(file, path, path.stat().st_size if path.exists() else size)


def ignoring_errors(real, *arguments):
    with suppress(OSError):
        real(*arguments)


def raising(real, commit, error):
    raise error


def trusting_the_other_log(real, *arguments, is_own):
    real(*arguments, is_own=True)


# A function, the bug that takes its place and is given it first, and what the failure must say.
BUGS = {
    "commits are not synced": (AppendFile, "append", unsynced(".commits"), "acknowledged, yet lost"),
    "logs are not synced": (AppendFile, "append", unsynced(".log"), "flushed, yet lost"),
    "folders are not synced": (durable, "sync_folder", nothing, "yet lost"),
    "a torn tail is kept": (AppendFile, "__init__", keeping_a_torn_tail, "damaged"),
    "a full disk loses logs in silence": (LogFiles, "write", ignoring_errors, "flushed, yet lost"),
    "ids are not remembered": (CountedIds, "repeats", lambda real, *given: real(*given) & False, "twice"),
    "retracted rows stay merged": (apply, "corrected_keys", lambda *_: Remerge({}), "wrongly served"),
    "stale offsets are accepted": (commit, "_check_offsets", nothing, "counted twice"),
    "a race goes unnoticed": (commit.Committer, "_is_still_valid", lambda *_: True, "twice|wrongly served"),
    "a time-out refuses what is committed": (apply, "_report_delay", raising, "refused, yet committed"),
    "a load is seen in slices": (sliced_writes, "_undo_entries", lambda *_: [], "wrongly served"),
    "the cache misses writes": (RowCache, "forget", nothing, "wrongly served"),
    "samples ignore the pin": (
        winners,
        "SceneRows",
        lambda real, *arguments, pins: real(*arguments, pins=np.full_like(pins, 1 << 40)),
        "unverified, though",
    ),
    "a win leaves its request to a dead server": (
        StageLog,
        "wins_by_token",
        trusting_the_other_log,
        "yet lost",
    ),
    "a fast clock dates its commits": (
        StateClock,
        "commit_ms",
        lambda real, clock: clock._own_ms(),
        "good clock",
    ),
    "a load that was cut short is built upon": (
        sliced_writes.SlicedWriter,
        "roll_back",
        lambda real, _, head: head,
        "wrongly served",
    ),
    "repeated impressions give samples": (joined, "first_impressions", lambda *given: given[-1], "the books"),
}


# These need one fault in one place, and aiming at it saves dozens of seeds.
AIMS = {
    "a torn tail is kept": "kill at write state/archive/*.commits",
    "a full disk loses logs in silence": "full disk at write state/logs/*/*.log",
}


def failures(simulator, aim):
    for seed in range(1000):
        try:
            simulator.run(seed, aim)
        except SeedFailed as failure:
            yield seed, str(failure)
    pytest.fail("no seed shows the bug")


@pytest.mark.slow
@pytest.mark.parametrize("name", BUGS)
def test_the_bug_is_caught(simulator, monkeypatch, name):
    owner, function, bug, symptom = BUGS[name]
    real, aim = getattr(owner, function), AIMS.get(name)
    monkeypatch.setattr(owner, function, lambda *arguments, **options: bug(real, *arguments, **options))

    seed, message = next(found for found in failures(simulator, aim) if re.search(symptom, found[1]))

    assert f"python -m tests.simulation {seed} " in message
    monkeypatch.undo()
    simulator.run(seed, aim)  # So the bug was the cause.
