"""Fingerprints: short hashes of what a definition means."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping


def fingerprint(*parts: object) -> str:
    """16 hex digits over specs, mappings, sequences and scalars. A mapping's order does not count.

    A field at its default is left out, so a later release can add one and keep old fingerprints. So is
    a field that equality ignores.
    """
    text = json.dumps(_plain(parts), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def set_fields(record: object) -> dict[str, object]:
    """The fields of a dataclass instance that differ from their defaults."""
    assert dataclasses.is_dataclass(record)
    found = {}
    for field in dataclasses.fields(record):
        default = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
        if (value := getattr(record, field.name)) != default:
            found[field.name] = value
    return found


def _plain(value: object) -> object:
    if dataclasses.is_dataclass(value):
        compared = {field.name for field in dataclasses.fields(value) if field.compare}
        fields = {name: item for name, item in set_fields(value).items() if name in compared}
        return [type(value).__name__, _plain(fields)]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return value
