"""Tells a file's format from its first bytes and its name."""

import re

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.files import to_utf8
from skewless.offline.io.file_names import TYPED_SUFFIXES, suffix_of
from skewless.offline.io.listing import DataFile

_HEAD_BYTES = 1024
TEXT_FORMATS = ("csv", "tsv", "jsonl")
_SIGNATURES = {
    "parquet": rb"PAR1",
    "arrow": rb"ARROW1|\xff\xff\xff\xff",
    "orc": rb"ORC.*[\x00\x04-\x08]",  # Text such as `ORCID,name` has none of these, even from Hive.
    "avro": rb"Obj\x01",
    # Skewless has no reader for the rest. They are here so that an error can say what such a file is.
    "a SQLite database": rb"SQLite format 3\x00",
    "a DuckDB database": rb".{8}DUCK.\x00",
    "a zip archive or an Excel workbook": rb"PK\x03\x04",
    "an Excel workbook": rb"\xd0\xcf\x11\xe0",
    "compressed with xz": rb"\xfd7zXZ",
}
_SUFFIXES = {"jsonl": (".jsonl", ".ndjson", ".json"), **TYPED_SUFFIXES}


def format_of(file: DataFile, location: Location) -> str:
    """Returns the source's `format`, else the one that the contents show, else the name's, else CSV.

    Raises InputError for a binary file that would otherwise be read as text.
    """
    if location.format and location.format not in TEXT_FORMATS and not file.may_be_stray:
        return location.format
    declared = location.format if location.format in TEXT_FORMATS else None
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    binary = next((name for name, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)
    if binary and binary not in _SUFFIXES:
        raise InputError(f"{file.label} is {binary}; save it as CSV, JSON Lines or Parquet")
    if binary and declared:
        name = "ORC" if binary == "orc" else binary.title()
        raise InputError(f"{file.label} is {name}, but the source says `format: {declared}`")
    if known := declared or binary:
        return known
    suffix = suffix_of(file.path)
    if (location.names or location.header is False) and suffix not in _SUFFIXES["jsonl"]:
        return "csv"  # With no header, its first cell may well hold JSON.
    if next(to_utf8([head], location.encoding), b"").lstrip().startswith((b'{"', b"{ ", b'[{"')):
        return "jsonl"
    return next((format for format, suffixes in _SUFFIXES.items() if suffix in suffixes), "csv")
