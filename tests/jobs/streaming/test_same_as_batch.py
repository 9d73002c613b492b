"""The local runner on whole traffic, out of order, against batch `samples` and `check`."""

import random
import time

import pytest

from tests.support.cli import summary_of
from tests.support.streams import demo_traffic, finished, ranklens_traffic, started
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_ranklens(tmp_path, kafka):
    traffic = ranklens_traffic(tmp_path, kafka, lists=300)
    traffic.send(kafka)

    summary = summary_of(*traffic.samples(kafka, tmp_path / "out"), *traffic.to_the_end)
    summary_of(*traffic.ingest(kafka, tmp_path / "live"), "--until-idle", "500ms")

    traffic.assert_same_samples(tmp_path / "out", summary)
    traffic.assert_sound_store(tmp_path / "live")


def test_the_demo_with_both_jobs_killed_at_seeded_moments(tmp_path, kafka):
    traffic, rng, out = demo_traffic(tmp_path, kafka), random.Random(3), tmp_path / "out"
    # Small fetches make many commits, and an instant roll many files, for a kill to fall among.
    small = ["--kafka", "max_partition_fetch_bytes=2000"]
    ingest = [*traffic.ingest(kafka, tmp_path / "live"), *small]
    samples = [*traffic.samples(kafka, out), *small, "--roll", "1ms", "--idle", "1h"]

    def sizes():
        archive = sum(path.stat().st_size for path in tmp_path.glob("live/archive/*"))
        return archive, len(list(out.glob("part-*")))

    traffic.send(kafka, 0, 0.4)
    for start in (0.4, 0.55, 0.7):
        before = sizes()
        with started(*ingest), started(*samples):
            traffic.send(kafka, start, start + 0.05)
            eventually(lambda before=before: all(map(int.__gt__, sizes(), before)))
            traffic.send(kafka, start + 0.05, round(start + 0.15, 2))
            time.sleep(rng.uniform(0, 0.15))
    traffic.send(kafka, 0.85, 1)
    with started(*ingest, "--until-idle", "500ms") as ingesting:
        summary = summary_of(*samples, *traffic.to_the_end)
        finished(ingesting)

    traffic.assert_same_samples(out, summary)
    traffic.assert_sound_store(tmp_path / "live")
