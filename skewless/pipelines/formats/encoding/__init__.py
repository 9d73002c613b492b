"""The byte encodings that the archive and the stage logs share.

A file is a series of checksummed `frames`, whose payloads are made of compressed `sections`. `columnar`
encodes a column, and `column_types` its type. `malformed` turns a decoding failure into a `StateError`.
"""

from skewless.pipelines.formats.encoding.column_types import schema_from_json, schema_to_json
from skewless.pipelines.formats.encoding.columnar import decode_column, decode_columns, encode_column
from skewless.pipelines.formats.encoding.frames import (
    Frame,
    FrameKind,
    encode_frame,
    read_frames,
    starts_with_kind,
)
from skewless.pipelines.formats.encoding.malformed import decoding, require
from skewless.pipelines.formats.encoding.sections import encode_section, read_sections

__all__ = [
    "Frame",
    "FrameKind",
    "decode_column",
    "decode_columns",
    "decoding",
    "encode_column",
    "encode_frame",
    "encode_section",
    "read_frames",
    "read_sections",
    "require",
    "schema_from_json",
    "schema_to_json",
    "starts_with_kind",
]
