"""Logs as one JSON object a line, on standard error."""

import json
import logging
import os
from datetime import UTC, datetime

_LOGGER = logging.getLogger("skewless.service")


def log(level: int, message: str, error: BaseException | None = None, **fields: object) -> None:
    _LOGGER.log(level, message, exc_info=error, extra={"fields": fields})


def log_as_json() -> None:
    """Switches the whole process to this format, including Uvicorn's messages and Python's warnings."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("skewless").setLevel(logging.INFO)
    logging.captureWarnings(True)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": os.getpid(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry, default=str)
