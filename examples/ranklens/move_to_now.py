"""Copies the log with its times moved so that it has just ended, to fill the windows of a live service."""

import argparse
import gzip
import json
import time
from pathlib import Path

NAME = "events.jsonl.gz"


def main(data: Path, out: Path) -> None:
    with gzip.open(data / NAME, "rt", encoding="utf-8") as lines:
        events = list(map(json.loads, lines))
    shift_ms = time.time_ns() // 1_000_000 - max(int(event["timestamp"]) for event in events)
    out.mkdir(parents=True, exist_ok=True)
    with gzip.open(out / NAME, "wt", compresslevel=1, encoding="utf-8") as lines:
        for event in events:
            print(json.dumps({**event, "timestamp": str(int(event["timestamp"]) + shift_ms)}), file=lines)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    main(**vars(parser.parse_args()))
