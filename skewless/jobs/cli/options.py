"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

FOLDER = click.Path(file_okay=False, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
_FILE_FORMATS = ["parquet", "csv", "jsonl", "tfrecord"]
ANY_PATH = click.Path(path_type=Path)


class _PathOrUri(click.Path):
    """Takes a path or a URI. A URI stays text, since `Path` would merge its slashes."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if isinstance(value, str) and "://" in value else super().convert(value, param, ctx)


PATH_OR_URI = _PathOrUri(path_type=Path)
FOLDER_OR_URI = _PathOrUri(file_okay=False, path_type=Path)

project = click.argument("folder", metavar="DIR", type=EXISTING_FOLDER)
scene = click.option("--scene", required=True, metavar="NAME", help="The scene, as named under `scenes`.")
as_json = click.option(
    "--json", "as_json", is_flag=True, help="Print only a JSON summary on standard output."
)
time_column = click.option(
    "--time-column", default="request_time", show_default=True, metavar="NAME", help="The rows' time column."
)
out_format = click.option(
    "--format",
    "out_format",
    type=click.Choice(_FILE_FORMATS),
    help="The format of --out. By default Parquet, unless its name ends in .csv, .jsonl or .tfrecord.",
)
file_or_table_format = click.option(
    "--format",
    "out_format",
    type=click.Choice([*_FILE_FORMATS, "delta", "iceberg"]),
    help="The format of --out. By default Parquet, or that of an existing table or of the name's suffix.",
)


def until(help: str) -> Callable[[Command], Command]:
    """The option `--until`, which the command gets as `until_ms`."""
    return time_option("--until", help)


def time_option(flag: str, help: str) -> Callable[[Command], Command]:
    """An option for a time. The command gets it in milliseconds, as the flag's name with `_ms`."""
    name = f"{flag.removeprefix('--').replace('-', '_')}_ms"
    return click.option(flag, name, metavar="TIME", callback=_time_ms, help=help)


def _time_ms(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    from skewless.errors import InputError
    from skewless.pipelines.intake import parse_time

    try:
        return None if text is None else parse_time(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def duration(flag: str, help: str, default: str | None = None) -> Callable[[Command], Command]:
    """An option for a duration. The command gets it in milliseconds, as the flag's name with `_ms`."""
    name = f"{flag.removeprefix('--').replace('-', '_')}_ms"
    return click.option(
        flag, name, metavar="DURATION", default=default, show_default=True, callback=_duration_ms, help=help
    )


def _duration_ms(ctx: click.Context, param: click.Parameter, text: str | None) -> int | None:
    from skewless.errors import InputError
    from skewless.feature_defs.parsing import parse_duration

    try:
        return None if text is None else parse_duration(text)
    except InputError as error:
        raise click.BadParameter(str(error)) from None


def data_locations(command: Command) -> Command:
    """`--data` and `--source`, which point a project at data that lies elsewhere."""
    data = click.option("--data", type=EXISTING_FOLDER, help="Read the project's data/ folder from here.")
    sources = click.option(
        "--source",
        "sources",
        multiple=True,
        metavar="NAME=PATH",
        callback=_paths_by_source,
        help="Read a source from this file, folder or glob. May be repeated.",
    )
    return data(sources(command))


def names(flag: str, help: str) -> Callable[[Command], Command]:
    """An option for names, separated by commas or repeated. The command gets a tuple, or None."""
    return click.option(flag, multiple=True, metavar="A,B", callback=_names, help=help)


def _names(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> tuple[str, ...] | None:
    return tuple(name.strip() for value in values for name in value.split(",")) or None


labels = names("--labels", "The labels to build. By default, all.")


def pairs(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """Reads a repeated option of the form NAME=VALUE."""
    for value in values:
        if "=" not in value[1:]:
            raise click.BadParameter(f"{value!r} is not of the form {param.metavar}")
    return {name: text for name, _, text in (value.partition("=") for value in values)}


def _paths_by_source(
    ctx: click.Context, param: click.Parameter, values: tuple[str, ...]
) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for value in values:
        name, _, path = value.partition("=")
        if not name or not path:
            raise click.BadParameter(f"{value!r} is not of the form NAME=PATH")
        paths.setdefault(name, []).append(path)
    return paths


store = click.option(
    "--store",
    metavar="URL",
    envvar="SKEWLESS_STORE",
    show_envvar=True,
    help="A Redis store, as redis://HOST:PORT. By default the store is in the state folder.",
)


def _kafka_settings(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    try:
        return pairs(ctx, param, values)
    except click.BadParameter:  # Its message would show the value, which may be a password.
        raise click.BadParameter("each must be of the form KEY=VALUE") from None


kafka_settings = click.option(
    "--kafka",
    multiple=True,
    metavar="KEY=VALUE",
    callback=_kafka_settings,
    help="A setting of the Kafka client. A VALUE of env:NAME is read from that variable. May be repeated.",
)
