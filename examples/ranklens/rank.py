"""Asks the running service for the best five films of each of the log's last lists."""

import argparse
import gzip
import json
import sys
import time
from pathlib import Path
from urllib.request import urlopen

import skewless

LISTS = 200
START_S = 300  # The first start on a machine compiles kernels.


def wait_until_ready(url: str) -> None:
    for _ in range(START_S * 5):
        try:
            with urlopen(f"{url}/readyz", timeout=10):
                return
        except OSError:
            time.sleep(0.2)
    sys.exit(f"no service is ready at {url}")


def main(data: Path, url: str) -> None:
    with gzip.open(data / "events.jsonl.gz", "rt", encoding="utf-8") as lines:
        lists = [event for event in map(json.loads, lines) if event["event"] == "ranking"][-LISTS:]
    wait_until_ready(url)
    with skewless.Client(url) as client:
        for shown in lists:
            films = [film["id"] for film in shown["items"]]
            ranking = client.rank("films", {"user": shown["user"]}, {"item": films}, k=5)
    print(f"Ranked {len(lists)} lists with model {ranking.model_id}. The last one:")
    for place, score in zip(ranking.winners, ranking.scores, strict=True):
        print(f"  film {films[place]:<8} {score:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("url")
    main(**vars(parser.parse_args()))
