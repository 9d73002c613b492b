"""Sealed files: JSON objects that start with a format version and a checksum of the rest.

>>> sealed('{"count": 2}')
b'{"version": 1, "crc32": "...", "count": 2}'
"""

import json
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from skewless.errors import StateError
from skewless.pipelines.formats.state_folder import layout


def sealed(document: str) -> bytes:
    """Adds the version and checksum to a JSON object, which must have at least one field."""
    rest = document.encode().removeprefix(b"{")
    return _seal_of(rest) + rest


def unsealed(content: bytes, name: str) -> str:
    """Returns the object without its seal. Raises `StateError` if it is damaged or of a newer format."""
    rest = content[len(_seal_of(b"")) :]
    if rest and content.startswith(_seal_of(rest)):
        return "{" + rest.decode(errors="replace")
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        layout.refuse_newer(json.loads(content)["version"], name)
    raise StateError(f"{name} is damaged: it fails its checksum")


def encode_notes(notes: Mapping[str, object]) -> bytes:
    """Returns a sealed file that holds the mapping under the key `notes`, as most small files do."""
    return sealed(json.dumps({"notes": notes}) + "\n")


def decode_notes(content: bytes, name: str) -> dict[str, Any]:
    return json.loads(unsealed(content, name))["notes"]


def _seal_of(rest: bytes) -> bytes:
    return b'{"version": %d, "crc32": "%08x", ' % (layout.STATE_VERSION, zlib.crc32(rest))
