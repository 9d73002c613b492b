"""The keys that set the tolerances and expectations of `check` and `monitor`. None is fingerprinted."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from skewless.errors import InputError
from skewless.feature_defs.parsing.config_entry import ConfigEntry
from skewless.feature_defs.parsing.schema import scalars
from skewless.feature_defs.parsing.schema.value_kinds import ListOf, MapOf, Nested, Record, Value, ValueKind

Cause = Literal[
    "late_data",
    "missing_online",
    "missing_offline",
    "changed_data",
    "correction",
    "duplicate",
    "definition_changed",
    "degraded",
    "store_fault",
    "rounding",
    "unexplained",
]
"""A reason that `check` can give for a mismatch between a served and a recomputed value."""
CAUSES: tuple[Cause, ...] = get_args(Cause)
ANY_CAUSE = "any"


@dataclass(frozen=True)
class Standards:
    """The tolerances and expectations of one feature, source or scene. Saved plans hold this class's name.

    Attributes:
        tolerance: How far apart two numbers may be and still match, `absolute` and `relative`.
        allow: The share of mismatches that is allowed, by cause.
        expect: What the monitor expects of the data.
    """

    tolerance: Mapping[str, float] = field(default_factory=dict)
    allow: Mapping[str, float] = field(default_factory=dict)
    expect: Mapping[str, Any] = field(default_factory=dict)


def tolerances_of(entry: ConfigEntry, parent: Standards) -> Standards:
    """Returns the entry's tolerances and expectations. Any setting that it lacks comes from `parent`."""
    return Standards(
        **{key: {**inherited, **_plain(entry.part(key))} for key, inherited in vars(parent).items()}
    )


def _plain(entry: ConfigEntry) -> dict[str, Any]:
    return {
        key: _plain(value) if isinstance(value, ConfigEntry) else value for key, value in entry.values.items()
    }


def _size(text: str) -> float:
    if not 0 <= (size := float(scalars.number(text))) < float("inf"):
        raise InputError(f"expected a number that is not negative, found {text}")
    return size


def _range(bounds: Any) -> tuple[int | float | None, ...]:
    if not isinstance(bounds, list) or len(bounds) != 2 or any(isinstance(b, list | dict) for b in bounds):
        raise InputError("expected [least, greatest], with null for an open end")
    low, high = (None if bound is None else _bound(bound) for bound in bounds)
    if low is None and high is None:
        raise InputError("both ends of the range are null; give at least one")
    if low is not None and high is not None and low > high:
        raise InputError(f"the range is empty: {low} is above {high}")
    return low, high


def _bound(text: str) -> int | float:
    if abs(number := scalars.number(text)) > 1e308:
        raise InputError(f"{text} is too large")
    return int(number) if number == int(number) and abs(number) < 2**63 else float(number)


def _expectation(text: str) -> str:
    if not (text.startswith("expect_") and text.isidentifier()):
        raise InputError(f"expected a name such as expect_column_mean_to_be_between, found {text!r}")
    return text


def _arguments(arguments: Any) -> str:
    """Returns the arguments as JSON. Scalars stay text, since the column's type decides what `007` is."""
    if not isinstance(arguments, dict | None):
        raise InputError("expected the expectation's arguments, as a mapping of `name: value`")
    return json.dumps(arguments or {})


_SIZE = Value("a number", _size)
_RANGE = Nested(_range)
_DRIFT: dict[str, ValueKind] = {"max_psi": _SIZE, "max_js": scalars.SHARE}
_BY_NAME = MapOf(Value("an expectation's name", _expectation), Nested(_arguments))
_CHECK: dict[str, ValueKind] = {
    "tolerance": Record("`tolerance`", {"absolute": _SIZE, "relative": _SIZE}, short="absolute"),
    "allow": Record("`allow`", dict.fromkeys((*CAUSES, ANY_CAUSE), scalars.SHARE), short=ANY_CAUSE),
}
_OF_VALUES: dict[str, ValueKind] = {
    "not_null": scalars.FLAG,
    "coverage": scalars.SHARE,
    "range": _RANGE,
    "set": ListOf(scalars.TEXT, may_be_empty=False),
    "great_expectations": _BY_NAME,
}
_OF_SAMPLES: dict[str, ValueKind] = {
    "samples": _RANGE,
    "freshness": scalars.LENGTH,
    "join_rate": _RANGE,
    "label_rate": MapOf(scalars.NAME, _RANGE),
    "great_expectations": _BY_NAME,
}

FEATURE_CHECK_KEYS: dict[str, ValueKind] = {**_CHECK, "expect": Record("`expect`", {**_OF_VALUES, **_DRIFT})}
SCENE_CHECK_KEYS: dict[str, ValueKind] = {**_CHECK, "expect": Record("`expect`", {**_OF_SAMPLES, **_DRIFT})}
SOURCE_CHECK_KEYS: dict[str, ValueKind] = {"expect": Record("`expect`", {"freshness": scalars.LENGTH})}
