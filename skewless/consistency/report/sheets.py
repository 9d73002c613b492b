"""A report's tables as CSV for a spreadsheet, in which text never runs as a formula."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

from skewless.consistency.differences import Report
from skewless.feature_defs.parsing.schema import CAUSES

_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_COUNTS = ("compared", "mismatched", "tolerated", "null_online_only", "null_offline_only")
_EXAMPLE = ("request_id", "request_time", "key", "served", "recomputed")


def features_sheet(report: Report) -> str:
    rows = (
        [
            name,
            *(getattr(found, count) for count in _COUNTS),
            *(size and size.max for size in (found.error, found.edit_distance)),
            *(found.causes.get(cause, 0) for cause in CAUSES),
        ]
        for name, found in report.all_features.items()
    )
    return _sheet(["feature", *_COUNTS, "max_error", "max_edit_distance", *CAUSES], rows)


def examples_sheet(report: Report) -> str:
    rows = (
        [name, *(example[key] for key in _EXAMPLE), " ".join(example["causes"])]
        for name, found in report.all_features.items()
        for example in found.examples
    )
    return _sheet(["feature", *_EXAMPLE, "causes"], rows)


def _sheet(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    text.write("\ufeff")  # Without it, Excel does not read UTF-8.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(header)
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
