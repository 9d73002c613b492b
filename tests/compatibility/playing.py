"""Plays a part of a stored set's history: the part that it was written from, or the rest."""

import json
from contextlib import closing
from pathlib import Path

import skewless
from tests.compatibility.world import END, arriving, ms
from tests.support.cli import summary_of
from tests.support.kafka_cluster import Kafka

PROJECT, STATE = Path("project"), Path("state")
FEED = (PROJECT, "--scene", "feed", "--state", STATE)
ADS = {"ad": [1, 2, 3]}


def rows_of(source: str) -> list[dict]:
    return list(map(json.loads, (PROJECT / f"{source}.jsonl").read_text("utf-8").splitlines()))


def serve(start: int, stop: int) -> None:
    """A request in each scene every ten minutes, each after the rows that have arrived by then."""
    minute = start
    with skewless.Online(skewless.load(PROJECT), STATE, clock=lambda: ms(minute)) as online:
        for minute in range(start, stop, 10):
            for source in ("shows", "clicks", "ads"):
                online.ingest(source, arriving(rows_of(source), minute - 10, minute))
            user, request_id = {"user": f"u{minute // 10 % 2}"}, f"r{minute}"
            served = online.request("feed", user, ADS, request_id=request_id)
            online.won(served, [0, 1], values={"paid": [0.5, None]})
            online.won(online.request("every", user, ADS, request_id=request_id))


def stream_samples(stop: int, *options: object) -> dict:
    """From new topics, which hold the same messages at the same offsets each time."""
    with closing(Kafka()) as kafka:
        for source in ("shows", "clicks"):
            kafka.send(source, arriving(rows_of(source), -END, stop), partition=0)
        arguments = (*FEED, "--out", "streamed", *kafka.arguments, "--until-idle", "500ms", *options)
        return summary_of("stream", "samples", *arguments)
