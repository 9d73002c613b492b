"""Reads and formats a project's fitted/ folder: one manifest, and a Parquet file for each vocabulary.

A vocabulary's file is named after its content and written first, so the manifest switches all at once.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skewless.errors import InputError, SignatureError, too_new
from skewless.feature_defs.parsing.schema import NAME, TYPE
from skewless.pipelines.columns import FLOAT64, INT64, DataType, list_of
from skewless.pipelines.operators.framework import id_map, literal
from skewless.pipelines.specs import Constant, Vocabulary, fingerprint

FITTED_FORMAT = 1
MANIFEST = Path("fitted", "manifest.json")
VOCABULARY_FILES = f"*-{'[0-9a-f]' * 16}.parquet"


@dataclass(frozen=True)
class Learned:
    """The constants that one fit learned from `count` values up to `until_ms`.

    `definition` is the fingerprint of the definition that was fitted.
    """

    definition: str
    count: int
    until_ms: int | None
    constants: Mapping[str, Constant]

    @property
    def digest(self) -> str:
        return fingerprint(self.constants)

    @property
    def summary(self) -> dict[str, Any]:
        """The count, and a list's size or a scale's parts."""
        summary: dict[str, Any] = {"count": self.count}
        for name, constant in self.constants.items():
            if isinstance(constant.value, tuple | Vocabulary):
                summary["size"] = len(constant.value)
            else:
                summary[name.partition(".")[2]] = constant.value
        return summary


def vocabularies_in(learned: Mapping[str, Learned]) -> Iterator[Vocabulary]:
    values = (constant.value for one in learned.values() for constant in one.constants.values())
    return (value for value in values if isinstance(value, Vocabulary))


def vocabulary_file(name: str, digest: str) -> Path:
    return MANIFEST.with_name(f"{NAME.parse(name)}-{NAME.parse(digest)}.parquet")


def manifest_text(learned: Mapping[str, Learned]) -> str:
    fitted = {
        name: {**vars(one), "constants": {key: _encoded(value) for key, value in one.constants.items()}}
        for name, one in sorted(learned.items())
    }
    return json.dumps({"format": FITTED_FORMAT, "fitted": fitted}, indent=2, allow_nan=False) + "\n"


def read_fitted(folder: Path) -> dict[str, Learned]:
    """Reads what was fitted, if anything. Raises InputError for files that are damaged or too new."""
    path = folder / MANIFEST
    if not path.is_file():
        return {}
    try:
        document = json.loads(path.read_bytes())
        if (format := document["format"]) <= FITTED_FORMAT:
            return {name: _learned(fields, folder) for name, fields in document["fitted"].items()}
    except OSError as error:
        cause = f"cannot read {error.filename}: {error.strerror}"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SignatureError) as error:
        cause = f"{path} or a file that it names is damaged: {error}"
    else:
        raise InputError(too_new(path, format, FITTED_FORMAT))
    raise InputError(f"{cause}; restore it, or run `skewless fit {folder}`")


def _encoded(constant: Constant) -> dict[str, object]:
    if isinstance(constant.value, Vocabulary):
        return {"type": str(constant.type), "size": constant.value.size, "digest": constant.value.digest}
    return {"type": str(constant.type), "value": constant.value}


def _learned(fields: dict[str, Any], folder: Path) -> Learned:
    constants = {name: _constant(name, encoded, folder) for name, encoded in fields["constants"].items()}
    return Learned(**{**fields, "constants": constants})


def _constant(name: str, encoded: dict[str, Any], folder: Path) -> Constant:
    if "digest" in encoded:
        parquet = (folder / vocabulary_file(name, encoded["digest"])).read_bytes()
        vocabulary = Vocabulary(name, encoded["digest"], encoded["size"], parquet)
        return Constant(vocabulary, list_of(id_map(vocabulary).type.children[0]))
    type = TYPE.parse(encoded["type"])
    assert isinstance(type, DataType)
    values = tuple(encoded["value"]) if type.children else (encoded["value"],)
    element = type.element if type.children else type
    if element not in (INT64, FLOAT64) or any(literal(value).type != element for value in values):
        raise ValueError(f"{name} does not hold numbers of the type {type}")
    return Constant(values if type.children else values[0], type)
