"""Fingerprints: short hashes of what a definition means."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from typing import Any


def fingerprint(*parts: object) -> str:
    """16 hex digits over specs, mappings, sequences and scalars. A mapping's order does not count.

    A field at its default is left out, so a later release can add one and keep old fingerprints. So is
    a field that equality ignores.
    """
    text = json.dumps(_plain(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def set_fields(record: object) -> dict[str, object]:
    """The fields of a dataclass instance that differ from their defaults."""
    defaults = _defaults(record)
    return {name: value for name, default, _ in defaults if (value := getattr(record, name)) != default}


def _defaults(record: Any) -> list[tuple[str, object, bool]]:
    """Each field's name and default, and whether equality looks at it."""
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
