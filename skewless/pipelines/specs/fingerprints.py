"""Fingerprints: short hashes that change when a definition's meaning does.

>>> fingerprint({"a": 1, "b": 2}) == fingerprint({"b": 2, "a": 1})
True
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any


def fingerprint(*parts: object) -> str:
    """Hashes dataclasses, mappings, sequences and scalars to 16 hex digits. A mapping's order is ignored.

    A field that has its default value is left out, so that a later release can add a field and keep the old
    fingerprints. A field with `compare=False` is left out too.
    """
    text = json.dumps(_plain(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def set_fields(record: object) -> dict[str, object]:
    """Returns the fields of a dataclass instance that differ from their defaults."""
    defaults = _defaults(record)
    return {name: value for name, default, _ in defaults if (value := getattr(record, name)) != default}


def _defaults(record: Any) -> list[tuple[str, object, bool]]:
    """Returns each field's name, its default, and whether equality compares it."""
    return _defaults_of_class(record.__class__)


@functools.cache
def _defaults_of_class(record: Any) -> list[tuple[str, object, bool]]:
    return [
        (f.name, f.default if f.default_factory is dataclasses.MISSING else f.default_factory(), f.compare)
        for f in dataclasses.fields(record)
    ]


def _plain(value: object) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if dataclasses.is_dataclass(value):
        compared = ((name, default) for name, default, is_compared in _defaults(value) if is_compared)
        fields = {
            name: _plain(item) for name, default in compared if (item := getattr(value, name)) != default
        }
        return [type(value).__name__, fields]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value
