"""The manifest of a folder of results. Writing it is what commits the files that it lists."""

import json
from typing import Any

from skewless.errors import InputError, too_new
from skewless.files.places import Place

MANIFEST = "_skewless_manifest.json"
MANIFEST_VERSION = 1


def manifest_text(content: dict[str, Any]) -> str:
    return json.dumps({"version": MANIFEST_VERSION, **content}, indent=2) + "\n"


def read_manifest(file: Place) -> dict[str, Any]:
    content = file.read_bytes()
    try:
        manifest = json.loads(content)
        is_newer = manifest["version"] > MANIFEST_VERSION
        is_whole = is_newer or manifest.keys() >= {"run", "files", "counts"}
    except (ValueError, TypeError, KeyError, RecursionError):
        is_newer = is_whole = False
    if not is_whole:
        raise InputError(f"{file} is damaged; remove its folder and write that again")
    if is_newer:
        raise InputError(too_new(file, manifest["version"], MANIFEST_VERSION))
    return manifest
