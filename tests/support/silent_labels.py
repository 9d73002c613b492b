"""A producer of clicks or of impressions that gets stuck, for either runner of `stream samples`."""

import urllib.request
from pathlib import Path

import pyarrow.parquet as pq

import skewless
from skewless.clock import wall_clock_ms
from tests.support.kafka_cluster import Kafka
from tests.support.ports import free_port
from tests.support.projects import write_project
from tests.support.sample_runs import feed
from tests.support.streams import finished, started
from tests.support.timeline import Clock
from tests.support.waiting import eventually

MINUTE_MS = 60_000
PATIENCE_S = 300


class StuckClicks:
    """Sixty winners, three minutes apart, were shown and clicked. The first `shown` are on their topic."""

    def __init__(
        self, folder: Path, kafka: Kafka, *options: object, shares_topic: bool = False, shown: int = 60
    ) -> None:
        definitions = feed(features=["double"], labels={"clicked": {"source": "clicks", "within": "10m"}})
        self._kafka, self.out, shows = kafka, folder / "out", kafka.topic("shows")
        self._topic = shows if shares_topic else kafka.topic("clicks")
        definitions["sources"]["shows"] |= {"topic": shows, "where": "position == 1"}
        definitions["sources"]["clicks"] |= {"topic": self._topic, "where": "dwell > 0"}
        plan, clock = write_project(folder / "project", definitions), Clock()
        start_ms = wall_clock_ms() - 200 * MINUTE_MS
        served = [
            {"request_id": f"r{n}", "user": "u", "item": 1, "t": start_ms + 3 * n * MINUTE_MS}
            for n in range(60)
        ]
        with skewless.Online(plan, folder / "state", clock=clock) as online:
            for row in served:
                clock.now_ms = row["t"]
                online.won(online.request("s", {"user": "u"}, {"item": [1]}, request_id=row["request_id"]))
        self._shows_topic, self._shows = shows, [row | {"position": 1, "dwell": 0} for row in served]
        kafka.send(shows, self._shows[:shown])
        self.clicks = [row | {"position": 0, "dwell": 1, "t": row["t"] + MINUTE_MS} for row in served]
        place = [folder / "project", "--scene", "s", "--state", folder / "state", "--out", self.out]
        self.command = ["stream", "samples", *place, *kafka.arguments, "--roll", "1ms", *options]

    def send(self, clicks: list[dict], **where: int) -> None:
        self._kafka.send(self._topic, clicks, **where)

    def labels(self) -> list[int]:
        return [one for part in self.out.glob("part-*") for one in pq.read_table(part)["clicked"].to_pylist()]

    def assert_held_until_the_backlog_comes(self) -> None:
        """The backlog comes one partition at a time, after a click from the future."""
        port = free_port()
        self.send([*self.clicks[:10], self.clicks[0] | {"t": wall_clock_ms() + 60 * MINUTE_MS}])
        with started(*self.command, "--idle", "2s", "--metrics", port) as job:
            eventually(
                lambda: _is_held(port) and len(self.labels()) >= 6, despite=OSError, timeout_s=PATIENCE_S
            )
            assert "label source 'clicks'" in next(line for line in job.stderr if "holds the join" in line)
            assert self.labels() == [1] * 6, self.labels()
            for partition in range(4):
                self.send(self.clicks[10 + partition :: 4], partition=partition)
            eventually(lambda: len(self.labels()) >= 56 and not _is_held(port), timeout_s=PATIENCE_S)
            summary = finished(job, stop=True)
        assert summary["future_rows"] == {"clicks": 1}
        assert (self.labels(), summary["late"], summary["left_out"]) == ([1] * 56, {}, {"pending": 4})

    def assert_a_gap_gives_no_negatives(self) -> None:
        """The producer goes on after a restart of the job, without the clicks that it missed."""
        self.send(self.clicks[:20])
        with started(*self.command, "--until-idle", "1s") as job:
            held = finished(job)
        self.send(self.clicks[40:])
        with started(*self.command, "--until-idle", "1s") as job:
            summary = finished(job)

        assert (held["samples"], held["left_out"], held["held_by"]) == (16, {"pending": 44}, ["clicks"])
        assert any("has been silent since" in warning for warning in held["warnings"])
        assert (self.labels(), summary["left_out"]) == ([1] * 32, {"label_gap": 24, "pending": 4}), summary
        aside = pq.read_table(f"{summary['aside']}/label_gap/clicks")
        assert set(aside["request_id"].to_pylist()) == {f"r{n}" for n in range(17, 41)}
        assert set(aside["_gap_before"].cast("int64").to_pylist()) == {self.clicks[40]["t"]}

    def assert_a_gap_withdraws_eager_samples(self) -> None:
        self.send([*self.clicks[:20], *self.clicks[40:]])
        with started(*self.command, "--eager", "--until-idle", "1s") as job:
            summary = finished(job)

        rows = pq.read_table(self.out).sort_by("revision").to_pylist()
        last = {row["request_id"]: (row["clicked"], row["weight"], row["correction"]) for row in rows}
        assert len({(row["sample_id"], row["revision"]) for row in rows}) == len(rows)
        assert {id for id, (_, weight, _) in last.items() if not weight} == {f"r{n}" for n in range(17, 41)}
        assert {last[f"r{n}"] for n in (*range(17), *range(41, 56))} == {(1, 1.0, True)}
        assert (summary["samples"], summary["left_out"]) == (32, {"label_gap": 24, "pending": 4})

    def assert_held_until_the_impressions_come(self) -> None:
        """Needs `shown=20`."""
        self.send(self.clicks)
        with started(*self.command, "--until-idle", "1s") as job:
            held = finished(job)
        self._kafka.send(self._shows_topic, self._shows[20:])
        with started(*self.command, "--until-idle", "1s") as job:
            summary = finished(job)

        assert (self.labels(), summary["late"], summary["left_out"]) == ([1] * 56, {}, {"pending": 4})
        assert "shows" in held["held_by"] and "shows" not in summary["held_by"]
        assert any("impression source 'shows'" in warning for warning in held["warnings"])


def _is_held(port: int) -> bool:
    with urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics", timeout=10) as response:
        return 'skewless_stream_join_held{source="clicks"} 1' in response.read().decode()
