"""The public surface, a line for each thing that a user's code can rely on.

`python -m tests.compatibility.surface` pins what has been added. What is required stands on the line of its
owner, so that a new requirement shows as a break, as a removal does. Those are pinned only with `--break`.
"""

import dataclasses
import inspect
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import click

import skewless
from skewless.feature_defs.parsing.schema.keys import FILE
from skewless.feature_defs.parsing.schema.value_kinds import MapOf, OneOf, Record, Value, ValueKind
from skewless.jobs.cli.root import main
from skewless.online.service.http.openapi import openapi_document
from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES
from skewless.pipelines.operators.framework.registry import OPERATORS
from tests.compatibility.outputs import output_surface

PINNED = Path(__file__).with_name("surface.txt")

_PROJECT = Path(__file__).with_name("stored") / "1" / "project"
_NEVER_CONSTRUCTED_BY_USERS = {"Batch", "ModelSpec", "Plan", "Ranked", "Served"}
_ONLY_MEMBERS = {"Plan": {"fingerprint", "warnings"}}


def surface() -> set[str]:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        outputs = output_surface()
    return {
        *outputs,
        *_python(),
        *_commands("command skewless", main),
        *_config("config ", FILE),
        *_library(),
        *_routes(),
    }


def pinned() -> set[str]:
    return set(PINNED.read_text("utf-8").splitlines()) if PINNED.exists() else set()


def _python() -> Iterator[str]:
    for name in skewless.__all__:
        found, label = getattr(skewless, name), f"python skewless.{name}"
        if not inspect.isclass(found):
            yield from _signature(label, found)
        elif issubclass(found, Exception):
            yield from (f"{label} extends {base.__name__}" for base in found.__mro__[1:-2])
        else:
            yield from [label] if name in _NEVER_CONSTRUCTED_BY_USERS else _signature(label, found)
            yield from _members(label, found)


def _members(label: str, owner: type) -> Iterator[str]:
    fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    protocols = {"__enter__", "__iter__", "__len__"}
    names = {name for name in (*vars(owner), *fields) if name in protocols or not name.startswith("_")}
    for name in _ONLY_MEMBERS.get(owner.__name__, set(names)) & names:
        member = getattr(owner, name, None)
        yield from (
            _signature(f"{label}.{name}", member) if inspect.isfunction(member) else [f"{label}.{name}"]
        )


def _signature(label: str, function: object) -> Iterator[str]:
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    required = [one for one in parameters if one.default is one.empty]
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in required])
    yield f"{label}{bare}"
    for place, one in enumerate(parameters, 1):
        if one not in required:
            default = one.default.__name__ if callable(one.default) else repr(one.default)
            yield f"{label} takes {one.name}={default}" + f", in place {place}" * (
                one.kind != one.KEYWORD_ONLY
            )


def _commands(label: str, command: click.Command) -> Iterator[str]:
    def spelled(one: click.Parameter) -> str:
        return one.opts[0] if isinstance(one, click.Option) else one.metavar or one.name.upper()

    yield " ".join([label, *(spelled(one) for one in command.params if one.required)])
    for one in command.params:
        own = f"{label} takes {spelled(one)}"
        has_default = isinstance(one.default, str | int) and not isinstance(one.default, bool)
        yield own + f", by default {one.default}" * has_default
        yield from (f"{own} {choice}" for choice in getattr(one.type, "choices", ()))
        yield from [f"{own} from ${one.envvar}"] if one.envvar else ()
    for name, inner in getattr(command, "commands", {}).items():
        yield from _commands(f"{label} {name}", inner)


def _config(label: str, shape: ValueKind) -> Iterator[str]:
    match shape:
        case Record():
            yield from [f"{label.rstrip('.')} needs {', '.join(shape.required)}"] if shape.required else ()
            for key, inner in shape.keys.items():
                yield label + key
                yield from _config(f"{label}{key}.", inner)
        case MapOf():
            yield from _config(f"{label}*.", shape.value)
        case OneOf():
            for record in shape.records:
                yield from _config(label, record)
        case Value():
            yield from (f"{label.rstrip('.')}: {choice}" for choice in (shape.schema or {}).get("enum", ()))


def _library() -> Iterator[str]:
    yield from (f"operator {name}" for name in OPERATORS)
    for name, aggregate in AGGREGATES.items():
        yield from (
            f"aggregate {name}",
            *(f"aggregate {name} takes {option}" for option in aggregate.options),
        )


def _routes() -> Iterator[str]:
    paths = openapi_document(skewless.load(_PROJECT), needs_tokens=True)["paths"]
    for path, methods in paths.items():
        path = path.replace("/scenes/feed/", "/scenes/{scene}/").replace(
            "/sources/ads/", "/sources/{source}/"
        )
        if "{" in path or not path.startswith("/v1/"):
            for method, operation in methods.items():
                yield from _route(f"route {method.upper()} {path}", operation)


def _route(label: str, operation: dict) -> Iterator[str]:
    def schemas(content: dict) -> list[dict]:
        schema = content.get("application/json", {}).get("schema", {})
        return schema.get("anyOf", schema.get("oneOf", [schema]))

    taken = operation.get("requestBody", {}).get("content", {})
    given = operation["responses"]["200"].get("content", {})
    yield " ".join([label, *(name for schema in schemas(taken) for name in schema.get("required", ()))])
    for verb, content in (("takes", taken), ("gives", given)):
        fields = (name for schema in schemas(content) for name in schema.get("properties", ()))
        yield from (f"{label} {verb} {name}" for name in (*content, *fields))


if __name__ == "__main__":
    present = surface()
    if (broken := pinned() - present) and sys.argv[1:] != ["--break"]:
        sys.exit(
            "\n".join(["These would break users' code; if that is meant, add --break:", *sorted(broken)])
        )
    PINNED.write_text("".join(f"{line}\n" for line in sorted(present)), "utf-8")
