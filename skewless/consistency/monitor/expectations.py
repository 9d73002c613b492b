"""Turns `expect` into Great Expectations' own expectations, and runs them."""

import json
import logging
import math
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from skewless.consistency.monitor.results import ExpectationResult
from skewless.errors import InputError, missing_extra, suggest
from skewless.feature_defs.plan import Plan
from skewless.pipelines.columns import FLOAT64, INT64, STRING, DataType, to_arrow
from skewless.pipelines.intake import typed_column

_NOT_NULL = "expect_column_values_to_not_be_null"
# pandas would run the first two as code, and Spark the others as SQL.
_EVALUATED = {"row_condition", "condition_parser", "base_query", "comparison_query"}
_OBSERVED = ("observed_value", "unexpected_count", "unexpected_percent", "partial_unexpected_list")


class Expected(NamedTuple):
    """One declared expectation.

    `test` is the key under `expect`, and `place` its definition's file and line.
    """

    subject: str
    test: str
    name: str
    arguments: dict[str, Any]
    place: str


def declared(plan: Plan, scene: str) -> list[Expected]:
    """Returns those of the scene and its features. A row count is added, as most pass on an empty table."""
    expect, place = plan.standards("scene", scene).expect, plan.about["scene"][scene].place
    least, most = expect.get("samples", (1, None))
    counts = {"min_value": max(math.ceil(least or 0), 1), "max_value": None if most is None else int(most)}
    found = [Expected(f"scene {scene}", "samples", "expect_table_row_count_to_be_between", counts, place)]
    for name, arguments in expect.get("great_expectations", {}).items():
        found.append(Expected(f"scene {scene}", name, name, _arguments(arguments, None), place))
    for feature, type in plan.scene(scene).features.items():
        if expect := plan.standards("feature", feature).expect:
            place = plan.about["feature"][feature].place
            try:
                tests = list(_of_feature(expect, type))
            except InputError as error:
                raise InputError(f"{place}: feature {feature!r}: {error}") from None
            found += [
                Expected(f"feature {feature}", test, name, {**arguments, "column": feature}, place)
                for test, name, arguments in tests
            ]
    return found


class Suite:
    """Refuses a wrong name or argument when it is built, before any rows are read."""

    def __init__(self, expected: Sequence[Expected]) -> None:
        self._gx = _great_expectations()
        self._expected = expected
        self._expectations = [self._built(one, at) for at, one in enumerate(expected)]

    def run(self, frame: Any) -> list[ExpectationResult]:
        """Runs the expectations on a pandas or a Spark DataFrame."""
        import pandas as pd

        base = self._gx.data_context.types.base
        config = base.DataContextConfig(
            store_backend_defaults=base.InMemoryStoreBackendDefaults(init_temp_docs_sites=False),
            progress_bars=base.ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
        sources = self._gx.get_context(project_config=config, mode="ephemeral").data_sources
        source = (sources.add_pandas if isinstance(frame, pd.DataFrame) else sources.add_spark)("samples")
        whole = source.add_dataframe_asset("samples").add_batch_definition_whole_dataframe("samples")
        batch = whole.get_batch({"dataframe": frame})
        suite = self._gx.ExpectationSuite("skewless", expectations=self._expectations)
        results = batch.validate(suite, result_format="BASIC").results
        by_place = {result.expectation_config.meta["at"]: result for result in results}
        return [_outcome(one, by_place[at]) for at, one in enumerate(self._expected)]

    def _built(self, expected: Expected, at: int) -> Any:
        registry = self._gx.expectations.registry
        if expected.name not in (known := registry.list_registered_expectation_implementations()):
            raise InputError(
                f"{expected.place}: unknown expectation {expected.name!r}{suggest(expected.name, known)}"
            )
        if refused := sorted(_EVALUATED & expected.arguments.keys()):
            raise InputError(f"{expected.place}: `{refused[0]}` would run as code; use a derived feature")
        if any(isinstance(value, dict) and "$PARAMETER" in value for value in expected.arguments.values()):
            raise InputError(
                f"{expected.place}: nothing gives a `$PARAMETER` its value; write the value itself"
            )
        try:
            own = {"id": None, "meta": {"at": at}}  # A suite refuses an expectation that has an id.
            return registry.get_expectation_impl(expected.name)(**expected.arguments | own)
        except (ValueError, TypeError, self._gx.exceptions.GreatExpectationsError) as error:
            raise InputError(f"{expected.place}: {expected.name}: {' '.join(str(error).split())}") from None


def _great_expectations() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"  # Some releases report usage from the moment of import.
    try:
        # It imports PySpark needlessly, with its warnings.
        with warnings.catch_warnings(action="ignore"), _main_with_a_file():
            import great_expectations
    except ImportError as error:
        raise missing_extra("quality", error) from None
    logging.getLogger("great_expectations").setLevel(logging.CRITICAL)  # Its failures are in the results.
    return great_expectations


@contextmanager
def _main_with_a_file() -> Iterator[None]:
    """Gives `__main__` a file. With none, as under `python -c`, PySpark runs its doctests and exits."""
    main = vars(sys.modules["__main__"])
    has_file = "__file__" in main
    main.setdefault("__file__", "<none>")
    try:
        yield
    finally:
        if not has_file:
            del main["__file__"]


def _of_feature(expect: Mapping[str, Any], type: DataType) -> Iterator[tuple[str, str, dict[str, Any]]]:
    if expect.get("not_null"):
        yield "not_null", _NOT_NULL, {}
    if "coverage" in expect:
        yield "coverage", _NOT_NULL, {"mostly": expect["coverage"]}
    if "range" in expect:
        if type not in (INT64, FLOAT64):
            raise InputError(f"`range` is for numbers, and this is {type}")
        bounds = dict(zip(("min_value", "max_value"), expect["range"], strict=True))
        yield "range", "expect_column_values_to_be_between", bounds
    if "set" in expect:
        if type.children:
            raise InputError(f"`set` is for single values, and this is {type}")
        values = to_arrow(typed_column(list(expect["set"]), type, "`set`")).to_pylist()
        yield "set", "expect_column_values_to_be_in_set", {"value_set": values}
    for name, arguments in expect.get("great_expectations", {}).items():
        yield name, name, _arguments(arguments, type)


def _arguments(text: str, type: DataType | None) -> dict[str, Any]:
    """Numbers and booleans are read as such, except in patterns, names and a text column's `value_set`."""

    def is_text(key: str) -> bool:
        return (key == "value_set" and type == STRING) or key.startswith(("regex", "like_pattern", "column"))

    return {key: value if is_text(key) else _read(value) for key, value in json.loads(text).items()}


def _read(value: Any) -> Any:
    if isinstance(value, list):
        return [_read(item) for item in value]
    if isinstance(value, dict):
        return {key: _read(item) for key, item in value.items()}
    try:
        read = json.loads(value.lower()) if value and value[0] in "-0123456789tTfF" else value
    except ValueError:
        return value
    return value if isinstance(read, float) and not math.isfinite(read) else read


def _outcome(expected: Expected, result: Any) -> ExpectationResult:
    document = result.to_json_dict()
    observed = {key: document["result"][key] for key in _OBSERVED if document["result"].get(key) is not None}
    problems = document["exception_info"] or {}
    for problem in (problems, *problems.values()):
        if isinstance(problem, dict) and problem.get("raised_exception"):
            observed = {"error": str(problem["exception_message"]).strip().partition("\n")[0]}
    settings = (
        f"{key}={value}" for key, value in expected.arguments.items() if key != "column" and value is not None
    )
    # Through JSON, so that a NaN or an infinity becomes null.
    plain = json.loads(json.dumps(observed, default=str), parse_constant=lambda _: None)
    return ExpectationResult(
        expected.subject, expected.test, bool(result.success), " ".join([expected.name, *settings]), plain
    )
