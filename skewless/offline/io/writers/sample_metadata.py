"""Reads and writes the metadata in the schema of a file of samples."""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from skewless.errors import InputError, too_new
from skewless.pipelines.columns import from_arrow
from skewless.pipelines.jit import Bools
from skewless.pipelines.specs import ModelSpec, spec_from_document

_KEY = b"skewless"
FORMAT_VERSION = 1
VERIFIED = "verified"


class SampleMetadata(NamedTuple):
    """What a file of samples records about itself, besides the model `spec`.

    `per_request` names the columns that do not depend on the candidate. In the layout of one row per request,
    `nested` names all the others, which hold a list per row. `fingerprints` cover the labels, and the
    features that are not in the spec; older samples have none. Samples are `logged` if they were rebuilt from
    stage logs, and not backfilled from impressions alone.
    """

    spec: ModelSpec
    per_request: tuple[str, ...]
    nested: tuple[str, ...]
    fingerprints: Mapping[str, str]
    logged: bool


def read_metadata(schema: pa.Schema) -> SampleMetadata:
    try:
        document = json.loads((schema.metadata or {})[_KEY])
        if document["format"] > FORMAT_VERSION:
            raise InputError(too_new("the samples' metadata", document["format"], FORMAT_VERSION))
        return SampleMetadata(
            spec_from_document(document["spec"]),
            tuple(document["per_request"]),
            tuple(document.get("nested", ())),
            dict(document["spec"].get("other_fingerprints", {})),
            # A batch run lists the plans that served its samples. A stream has no list, and always has logs.
            logged=document.get("plans") != {},
        )
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, RecursionError):
        raise InputError("the metadata that `skewless samples` writes is missing or damaged") from None


def is_of_samples(schema: pa.Schema) -> bool:
    return _KEY in (schema.metadata or {})


def label_names(schema: pa.Schema) -> list[str]:
    """Returns every label of the samples. The spec has only those that are numbers."""
    return json.loads(schema.metadata[_KEY])["labels"]


def is_trainable(samples: pa.Table) -> Bools:
    """Marks every sample but those that were served and could not be rebuilt as they were served."""
    if VERIFIED not in samples.column_names or not read_metadata(samples.schema).logged:
        return np.ones(len(samples), np.bool_)
    if samples[VERIFIED].type != pa.bool_():
        raise InputError(f"column {VERIFIED!r} is not as `skewless samples` wrote it")
    return from_arrow(samples[VERIFIED]).is_true


def with_metadata(table: pa.Table, about: Mapping[str, object]) -> pa.Table:
    return table.replace_schema_metadata({_KEY: json.dumps({"format": FORMAT_VERSION, **about})})


def marked_nested(table: pa.Table, samples: pa.Schema, names: Sequence[str]) -> pa.Table:
    """Gives the table the samples' metadata, with a note of which columns are nested."""
    return with_metadata(table, {**json.loads(samples.metadata[_KEY]), "nested": list(names)})
