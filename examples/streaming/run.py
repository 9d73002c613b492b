"""The live loop: a ranker serves, its users' events go to Kafka, and two jobs make features and samples."""

import argparse
import json
import random
import subprocess
import sys
import time
from pathlib import Path

import kafka
import pyarrow.parquet as pq

import skewless

PROJECT = Path(__file__).parent
ITEMS = 50


def mock_cluster():
    """Gives the client that keeps librdkafka's mock cluster alive, and the cluster's address."""
    try:
        import confluent_kafka
    except ImportError:
        sys.exit("name a cluster with --brokers, or for a mock one run: pip install confluent-kafka")
    client = confluent_kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = client.list_topics(timeout=60).brokers.values()
    return client, f"{broker.host}:{broker.port}"


def visit(online, producer, rng):
    """One user sees the three best of ten candidates, and likes items with high ids."""
    user_id, items = rng.randrange(1000), rng.sample(range(ITEMS), 10)
    request_id = f"{rng.getrandbits(64):x}"
    served = online.request("feed", {"user_id": user_id}, {"item_id": items}, request_id=request_id)
    winners = (-served.dense[:, 0]).argsort()[:3]
    online.won(served, winners)
    for position, winner in enumerate(winners):
        event = {"request_id": request_id, "user_id": user_id, "item_id": items[winner]}
        event |= {"position": position, "ts": time.time_ns() // 1_000_000 + 1}
        producer.send("shows", json.dumps(event).encode())
        if rng.random() < items[winner] / ITEMS / 2:
            producer.send("clicks", json.dumps(event).encode())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("out/streaming"), help="a new folder")
    parser.add_argument("--samples", type=int, default=600, help="stop once there are this many")
    parser.add_argument("--brokers", help="by default, a mock cluster in this process")
    given = parser.parse_args()
    if given.out.exists():
        sys.exit(f"{given.out} exists; remove it, or name another with --out")
    _mock, brokers = (None, given.brokers) if given.brokers else mock_cluster()
    producer = kafka.KafkaProducer(bootstrap_servers=brokers, api_version=(2, 3))
    for topic in ("shows", "clicks"):
        producer.partitions_for(topic)

    state, samples = given.out / "state", given.out / "samples"
    shared = [PROJECT, "--state", state, "--brokers", brokers, "--kafka", "api_version=2.3"]
    join = [
        "--scene",
        "feed",
        "--out",
        samples,
        "--log-topic",
        "stage_logs",
        "--lateness",
        "3s",
        "--roll",
        "1s",
    ]
    log_to = skewless.KafkaLog(brokers, "stage_logs", {"api_version": "2.3"})
    with skewless.Online(skewless.load(PROJECT), state, log_to=log_to) as online:
        jobs = [
            subprocess.Popen([sys.executable, "-m", "skewless", "stream", *arguments])
            for arguments in (["ingest", *shared], ["samples", *shared, *join, "--idle", "2s"])
        ]
        try:
            serve_until(given.samples, online, producer, samples, jobs)
        finally:
            producer.close()
            for job in jobs:
                job.terminate()
            statuses = [job.wait() for job in jobs]
    sys.exit(max(map(abs, statuses)))


def serve_until(wanted, online, producer, samples, jobs):
    rng, count = random.Random(0), 0
    while count < wanted and all(job.poll() is None for job in jobs):
        for _ in range(40):
            visit(online, producer, rng)
            time.sleep(0.025)
        count = sum(pq.read_metadata(part).num_rows for part in samples.glob("part-*"))
        best = online.request("feed", {"user_id": 0}, {"item_id": [ITEMS - 1]}).dense[0]
        print(f"{count:5} samples; the best item has {best[1]:.0f} shows, and a click rate of {best[0]:.2f}")


if __name__ == "__main__":
    main()
