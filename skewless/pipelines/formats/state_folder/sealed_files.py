"""The small files of a state folder: JSON objects that start with a version and a checksum of the rest."""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skewless.errors import StateError
from skewless.pipelines.formats.state_folder import layout


def sealed(document: str) -> bytes:
    """`document` is a JSON object with at least one field."""
    rest = document.encode().removeprefix(b"{")
    return _seal_of(rest) + rest


def unsealed(content: bytes, name: str) -> str:
    """Raises `StateError`, with `name`, if the content is damaged or of a newer format."""
    rest = content[len(_seal_of(b"")) :]
    if rest and content.startswith(_seal_of(rest)):
        return "{" + rest.decode(errors="replace")
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        layout.refuse_newer(json.loads(content)["version"], name)
    raise StateError(f"{name} is damaged: it fails its checksum")


def encode_notes(notes: Mapping[str, object]) -> bytes:
    return sealed(json.dumps({"notes": notes}) + "\n")


def decode_notes(content: bytes, name: str) -> dict[str, Any]:
    return json.loads(unsealed(content, name))["notes"]


def _seal_of(rest: bytes) -> bytes:
    return b'{"version": %d, "crc32": "%08x", ' % (layout.STATE_VERSION, zlib.crc32(rest))
