"""Writes and parses cursors: the text that a trainer keeps with its checkpoint, to resume from."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from skewless.errors import InputError, too_new

CURSOR_FORMAT = 1


class ResumePoint(NamedTuple):
    """A point within a run over `files`, at which `step` batches of `epoch` are done on every rank.

    `samples` is a fingerprint of which samples the run reads, and `settings` are those that order them.
    """

    files: list[str]
    samples: str
    settings: dict[str, int]
    epoch: int
    step: int
    workers: int


class Cursor(NamedTuple):
    """What earlier runs have read, and the `place` within a run that was interrupted, if any.

    `read_until_ms` maps each file's `origin` to the request time up to which it was read. `layout` is the
    `layout_fingerprint` of the feed that saved the cursor. Older cursors have none.
    """

    read_until_ms: Mapping[str, int] = {}
    place: ResumePoint | None = None
    layout: str | None = None


def cursor_text(kind: str, content: Mapping[str, object]) -> str:
    return json.dumps({"format": CURSOR_FORMAT, "kind": kind, **content}, separators=(",", ":"))


def cursor_content(kind: str, text: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
        version, found = int(content["format"]), content["kind"]
    except (LookupError, TypeError, ValueError, OverflowError, RecursionError):
        raise damaged_cursor() from None
    if version > CURSOR_FORMAT:
        raise InputError(too_new("the cursor", version, CURSOR_FORMAT))
    if found != kind:
        raise InputError(f"the cursor is one for {found}, and this feed reads {kind}")
    return content


def damaged_cursor() -> InputError:
    return InputError("the cursor is damaged; pass the very text that `cursor()` returned")


def file_cursor_text(cursor: Cursor) -> str:
    place = cursor.place and cursor.place._asdict()
    return cursor_text("files", {**cursor._asdict(), "place": place})


def parse_file_cursor(text: str) -> Cursor:
    content = cursor_content("files", text)
    try:
        read_until_ms = {stamp: int(time_ms) for stamp, time_ms in content["read_until_ms"].items()}
        return Cursor(read_until_ms, content["place"] and _place(**content["place"]), content.get("layout"))
    except (LookupError, TypeError, ValueError, OverflowError, AttributeError):
        raise damaged_cursor() from None


def _place(files: Any, samples: Any, settings: Any, epoch: Any, step: Any, workers: Any) -> ResumePoint:
    counts = int(epoch), int(step), int(workers)
    if min(counts) < 0:
        raise ValueError(counts)
    return ResumePoint(list(map(str, files)), str(samples), dict(settings), *counts)
