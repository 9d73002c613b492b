"""`skewless.backfill`: point-in-time features for rows in memory."""

import warnings
from collections.abc import Mapping

import pyarrow as pa

from skewless.errors import SkewlessWarning
from skewless.feature_defs.plan import Plan, checked_plan
from skewless.offline.backfill.job import run_backfill
from skewless.offline.lookup import History
from skewless.pipelines.specs import REQUEST_TIME


def backfill(
    plan: Plan,
    scene: str,
    rows: object,
    *,
    sources: Mapping[str, object] | None = None,
    time_column: str = REQUEST_TIME,
) -> pa.Table:
    """Adds a scene's features to rows, each as it stood at the row's own time: a point-in-time join.

    Args:
        plan: The compiled project, from `load`.
        scene: The name of the scene whose features are wanted.
        rows: An Arrow, pandas or Polars table, or the path of a file or folder. It has the scene's
            request and candidate columns, and a time. Its other columns are passed through.
        sources: Tables or paths to read in place of the sources' own files, by source name.
        time_column: The column with each row's time: timestamps, milliseconds or ISO 8601 text.

    Returns:
        An Arrow table of the rows, in their order, with a column for each feature.

    Raises:
        InputError: If the scene is unknown, a column is missing, a value cannot be read, or the rows already
            have a column named as a feature. A group that no row finds data in gives a `SkewlessWarning`.

    >>> plan = skewless.load(".")
    >>> table = skewless.backfill(plan, "feed", "data/requests.csv")
    >>> set(plan.scene("feed").features) <= set(table.column_names)
    True
    """
    spec, history = checked_plan(plan).scene(scene), History(plan, sources)
    table, result = run_backfill(spec, rows, history, time_column)
    for message in (*history.warnings, *result.warnings):
        warnings.warn(message, SkewlessWarning, stacklevel=2)
    return table
