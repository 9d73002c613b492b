"""Checks the arguments that a trainer passes to a feed."""

from collections.abc import Iterable, Sequence
from numbers import Integral, Real

from skewless.errors import InputError
from skewless.pipelines.intake import parse_time, whole_number
from skewless.pipelines.specs import ModelSpec


def check_rank(rank: object, world_size: object) -> None:
    if whole_number("rank", rank, 0) >= whole_number("world_size", world_size, 1):
        raise InputError(f"`rank` must be below `world_size`, and {rank} is not below {world_size}")


def checked_time(name: str, time: object) -> int:
    """Parses a time. A share such as 0.8 is refused, since it would be read as a time in 1970."""
    if isinstance(time, Real) and not isinstance(time, Integral) and float(time) <= 1:
        raise InputError(f"`{name}` takes a time, not a share such as {time}")
    return parse_time(time)


def checked_columns(columns: str | Sequence[str]) -> list[str]:
    if not isinstance(columns, Iterable):
        raise InputError(f"`columns` must be a list of names, not {columns!r}")
    return [columns] if isinstance(columns, str) else list(columns)


def checked_spec(spec: object) -> ModelSpec | None:
    if spec is None or isinstance(spec, ModelSpec):
        return spec
    raise InputError(f"`spec` must be a feed's `spec` or from ModelSpec.from_json, not {type(spec).__name__}")


def checked_position(position: object) -> list[int]:
    """Returns the four parts of a batch's position: the epoch, the steps done, the ranks and the workers."""
    if not isinstance(position, Sequence) or len(position) != 4:
        raise InputError("`position` must be the `position` of a batch from `batches`")
    return [whole_number("position", part, least) for part, least in zip(position, (0, 0, 1, 1), strict=True)]
