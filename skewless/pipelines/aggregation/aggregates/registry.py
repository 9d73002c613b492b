"""Declares aggregates. One declaration gives an aggregate its type check, its manual entry and its tests."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from skewless.errors import SignatureError, suggest
from skewless.pipelines.aggregation.aggregates.families import Family
from skewless.pipelines.aggregation.aggregates.window_view import WindowView
from skewless.pipelines.columns import (
    BOOL,
    FLOAT64,
    INT64,
    KEY_TYPES,
    SCALAR_TYPES,
    Column,
    DataType,
    list_of,
    map_of,
)
from skewless.pipelines.specs import DEFAULT_CAP, Aggregation, Expr, Window

NUMBERS = (BOOL, INT64, FLOAT64)
MAX_K = 100_000


@dataclass(frozen=True)
class Option:
    """A key that an aggregate adds to a feature's definition, such as `k`. With no default it is required."""

    kind: Literal["count", "duration", "shares"]
    default: int | None = None


K = {"k": Option("count")}


@dataclass(frozen=True)
class Aggregate:
    """The declaration of one aggregate.

    Attributes:
        finish: Computes the result for all queries at once.
        keeps: Returns the family of state that a feature of this aggregate needs.
        gives: The result's type, or a function that makes it from the type of the values.
        example: The keys of a feature, and its result over the events in the manual.
        takes: The types of value that it accepts.
        requires_of: Whether a feature must name a value with `of`.
        lists: What happens when `of` is a list. Either each element counts as a value, or the whole list is
            one value, or each position is aggregated separately.
        refuses_vectors: Whether a list of floats is an error, because the aggregate would pick single floats
            where users expect whole vectors.
        makes_sequences: Whether it can take several columns and return lists that line up.
        caps_distinct: Whether the result is null when a window has more distinct values than the cap.
        changes_with_time: Whether the result depends on the request's time even when the events are the same.
    """

    name: str
    finish: Callable[[WindowView, Aggregation], Column]
    keeps: Callable[[Aggregation], Family]
    gives: DataType | Callable[[DataType], DataType]
    example: tuple[str, object]
    takes: tuple[DataType, ...] = SCALAR_TYPES
    requires_of: bool = True
    options: Mapping[str, Option] = field(default_factory=dict)
    lists: Literal["elements", "whole", "positions"] = "elements"
    refuses_vectors: bool = False
    makes_sequences: bool = False
    caps_distinct: bool = False
    changes_with_time: bool = False


AGGREGATES: dict[str, Aggregate] = {}
Finish = Callable[[WindowView, Aggregation], Column]


def aggregate(**declared: Any) -> Callable[[Finish], Finish]:
    """Registers a finishing function as an aggregate. The keywords are the fields of `Aggregate`.

    The aggregate takes the function's name, without any trailing underscore.
    """

    def register(finish: Finish) -> Finish:
        name = finish.__name__.rstrip("_")
        AGGREGATES[name] = Aggregate(name, finish, **declared)
        return finish

    return register


def same_type(type: DataType) -> DataType:
    return type


def int_option(spec: Aggregation, name: str) -> int:
    value = spec.options[name]
    assert isinstance(value, int)
    return value


def aggregation(
    function: str,
    window: Window,
    *,
    of: Expr | None = None,
    where: Expr | None = None,
    by: Expr | None = None,
    aligned: tuple[Expr, ...] = (),
    options: Mapping[str, Any] | None = None,
    cap: int = DEFAULT_CAP,
) -> Aggregation:
    """Type-checks one windowed feature and returns its spec. Raises `SignatureError` if it is invalid."""
    if function not in AGGREGATES:
        raise SignatureError(f"unknown aggregate {function!r}{suggest(function, AGGREGATES)}")
    declared = AGGREGATES[function]
    if where is not None and where.type != BOOL:
        raise SignatureError(f"`where` must be a bool, not {where.type}")
    type = _sequence_type(declared, of, aligned) if aligned else _result_type(declared, of)
    if by is not None:
        if aligned or type.kind == "map" or declared.lists == "positions":
            raise SignatureError(f"{'a sequence' if aligned else function} does not take `by`")
        if _element(by.type) not in KEY_TYPES:
            raise SignatureError(f"`by` takes {_listed(KEY_TYPES)}, or a list of them, not {by.type}")
        type = map_of(_element(by.type), type)
    window = Window(None) if window.length_ms is None else window
    return Aggregation(function, type, window, of, where, by, aligned, _options(declared, options or {}), cap)


def _result_type(declared: Aggregate, of: Expr | None) -> DataType:
    if of is None and declared.requires_of:
        raise SignatureError(f"{declared.name} needs `of`, the value to aggregate")
    given = INT64 if of is None else of.type
    if declared.lists == "positions" and given.kind != "list":
        raise SignatureError(f"{declared.name} takes a list of numbers, not {given}")
    if declared.refuses_vectors and given == list_of(FLOAT64):
        raise SignatureError(
            f"{declared.name} of a {given} would give single floats, not vectors; use `last` or `first` for "
            "one whole vector, `vector_mean` for their mean, or `explode` in the source to count each element"
        )
    if declared.lists != "whole" and _element(given) not in declared.takes:
        raise SignatureError(
            f"{declared.name} takes {_listed(declared.takes)}, or a list of them, not {given}"
        )
    if isinstance(declared.gives, DataType):
        return declared.gives
    return declared.gives(given if declared.lists == "whole" else _element(given))


def _sequence_type(declared: Aggregate, of: Expr | None, aligned: tuple[Expr, ...]) -> DataType:
    if not declared.makes_sequences:
        able = " and ".join(name for name, other in AGGREGATES.items() if other.makes_sequences)
        raise SignatureError(f"{declared.name} takes one `of` and no `age`; {able} make sequences")
    for column in aligned:
        if column.type not in SCALAR_TYPES:
            raise SignatureError(f"a sequence takes {_listed(SCALAR_TYPES)}, not {column.type}")
    return list_of(INT64 if of is None else of.type)


def _options(declared: Aggregate, given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given.keys() - declared.options.keys():
        raise SignatureError(f"{declared.name} does not take {name!r}{suggest(name, declared.options)}")
    options = {name: given.get(name, option.default) for name, option in declared.options.items()}
    for name, value in options.items():
        if value is None:
            raise SignatureError(f"{declared.name} needs `{name}`")
        if declared.options[name].kind == "count" and not 1 <= value <= MAX_K:
            raise SignatureError(f"`{name}` must be from 1 to {MAX_K:,}, not {value}")
        if not value:
            raise SignatureError(f"`{name}` cannot be {'zero' if value == 0 else 'empty'}")
    return options


def _element(type: DataType) -> DataType:
    return type.element if type.kind == "list" else type


def _listed(types: tuple[DataType, ...]) -> str:
    return f"{', '.join(map(str, types[:-1]))} or {types[-1]}"
