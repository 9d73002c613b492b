"""Writes small projects for tests."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from skewless.feature_defs.compiler.passes import load
from skewless.feature_defs.plan.records import Plan


def write_project(
    folder: Path,
    definitions: Mapping[str, Any],
    data: Mapping[str, Sequence[Mapping[str, Any]]] | None = None,
) -> Plan:
    """Writes the definitions, and each table of `data` as NAME.jsonl, then loads the project.

    A source that has rows in `data` and no `path` is pointed at its file.
    """
    folder.mkdir(parents=True, exist_ok=True)
    sources = dict(definitions.get("sources", {}))
    for name, rows in (data or {}).items():
        (folder / f"{name}.jsonl").write_text(
            "".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8"
        )
        if name in sources:
            sources[name] = {"path": f"{name}.jsonl", **sources[name]}
    text = yaml.safe_dump({**definitions, "sources": sources}, sort_keys=False, allow_unicode=True)
    (folder / "skewless.yaml").write_text(text, encoding="utf-8")
    return load(folder)
