"""Writes the table in docs/reference/aggregates.md from the registry. Run this module to refresh it."""

import inspect
import json

from skewless.pipelines.aggregation.aggregates.registry import AGGREGATES, Aggregate
from skewless.pipelines.columns.datatypes import SCALAR_TYPES
from tests.support.generated_pages import GeneratedPage, table_row

COLUMNS = {"item": "string", "price": "float64", "vector": "list<float64>"}
EVENTS = [
    {"time_s": 1, "item": "a", "price": 2.0, "vector": [1.0, 2.0]},
    {"time_s": 2, "item": "b", "price": 2.0, "vector": [3.0, 4.0]},
    {"time_s": 3, "item": "a", "price": 4.0, "vector": None},
    {"time_s": 4, "item": "a", "price": 8.0, "vector": [2.0]},
    {"time_s": 5, "item": "c", "price": None, "vector": None},
]
READ_AT_MS = 6000


def feature_text(aggregate: Aggregate) -> str:
    return "{" + ", ".join(filter(None, [f"agg: {aggregate.name}", aggregate.example[0]])) + "}"


def _lines() -> list[str]:
    return [
        *("", table_row(EVENTS[0]), "|---|---|---|---|"),
        *(table_row(map(json.dumps, event.values())) for event in EVENTS),
        *("", "| `agg` | `of` | Options | Gives | Example |", "|---|---|---|---|---|"),
        *(_row(AGGREGATES[name]) for name in sorted(AGGREGATES)),
    ]


def _row(aggregate: Aggregate) -> str:
    takes = "any" if aggregate.takes == SCALAR_TYPES else ", ".join(map(str, aggregate.takes))
    takes = f"a list of {takes}" if aggregate.lists == "positions" else takes
    options = (
        f"`{name}`" + ("" if option.default is None else f", by default {option.default:,}")
        for name, option in aggregate.options.items()
    )
    return table_row(
        [
            f"`{aggregate.name}`",
            takes if aggregate.requires_of else f"{takes}, or left out",
            "<br>".join(options),
            " ".join(inspect.getdoc(aggregate.finish).split()),
            f"`{feature_text(aggregate)}` is `{json.dumps(aggregate.example[1])}`",
        ]
    )


PAGE = GeneratedPage("aggregates.md", "tests.support.aggregate_manual", _lines)

if __name__ == "__main__":
    PAGE.refresh()
