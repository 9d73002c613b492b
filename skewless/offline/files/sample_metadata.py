"""What samples say of themselves, in their schema's metadata."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from skewless.errors import InputError, too_new
from skewless.pipelines.model_spec import ModelSpec, spec_from_document

_KEY = b"skewless"
FORMAT_VERSION = 1


class SampleMetadata(NamedTuple):
    """`per_request` names the columns that no candidate has a part in.

    In the layout of one row per request, `nested` names all the others, which hold a list per row.
    """

    spec: ModelSpec
    per_request: tuple[str, ...]
    nested: tuple[str, ...]


def read_metadata(schema: pa.Schema) -> SampleMetadata:
    try:
        document = json.loads((schema.metadata or {})[_KEY])
        if document["format"] > FORMAT_VERSION:
            raise InputError(too_new("the samples' metadata", document["format"], FORMAT_VERSION))
        spec = spec_from_document(document["spec"])
        return SampleMetadata(spec, tuple(document["per_request"]), tuple(document.get("nested", ())))
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError):
        raise InputError("the metadata that `skewless samples` writes is missing or damaged") from None


def is_of_samples(schema: pa.Schema) -> bool:
    return _KEY in (schema.metadata or {})


def with_metadata(table: pa.Table, about: Mapping[str, object]) -> pa.Table:
    return table.replace_schema_metadata({_KEY: json.dumps({"format": FORMAT_VERSION, **about})})


def marked_nested(table: pa.Table, samples: pa.Schema, names: Sequence[str]) -> pa.Table:
    """The table of the same samples, in which these columns are nested."""
    return with_metadata(table, {**json.loads(samples.metadata[_KEY]), "nested": list(names)})
