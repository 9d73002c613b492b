"""Formats the bad rows that are set aside, as one JSON object on each line."""

import json
from collections.abc import Iterable

from skewless.pipelines.intake.values import BadRow

QUARANTINE_VERSION = 1


def quarantine_lines(source: str, rows: Iterable[BadRow]) -> str:
    records = ({"version": QUARANTINE_VERSION, "source": source, **vars(row)} for row in rows)
    return "".join(json.dumps(record, default=str) + "\n" for record in records)
