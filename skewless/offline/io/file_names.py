"""Tells from a file's name whether it holds rows, or is one of the files that tools leave beside them."""

from pathlib import PurePath

TYPED_SUFFIXES = {
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "orc": (".orc",),
    "avro": (".avro",),
}
"""The formats whose columns have types, each with the endings of its files."""

_TEXT_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson")
_COMPRESSED = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".lz4")
_NOT_DATA = (
    *(".md", ".rst", ".html", ".pdf", ".png", ".jpg", ".svg"),
    *(".yaml", ".yml", ".toml", ".ini", ".pbtxt", ".proto", ".avsc", ".py", ".ipynb", ".sh", ".sql"),
    *(".crc", ".md5", ".sha1", ".sha256", ".tmp", ".inprogress", ".lock", "_$folder$", "thumbs.db"),
)


def suffix_of(path: str) -> str:
    """Returns the ending of the name in lower case, apart from one that names a compression."""
    name = PurePath(path.lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix


def is_note(file: PurePath) -> bool:
    return file.name.lower().endswith(_NOT_DATA) or file.stem.upper() == "README"


def names_typed_file(path: str) -> bool:
    suffix = suffix_of(path)
    return any(suffix in suffixes for suffixes in TYPED_SUFFIXES.values())


def names_table(path: str) -> bool:
    return names_typed_file(path) or suffix_of(path) in _TEXT_TABLES


def names_description(path: str) -> bool:
    """Whether the name is such as `schema.json`. Such a file may mention every column, and has no rows."""
    stem = PurePath(path.lower()).stem
    return stem == "metadata" or stem.endswith(("schema", "manifest"))
