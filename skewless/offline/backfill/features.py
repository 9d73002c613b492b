"""`skewless.backfill` and `skewless.backfill_group`: point-in-time features in memory."""

import warnings
from collections.abc import Mapping
from functools import partial

import pyarrow as pa

from skewless.errors import SkewlessWarning
from skewless.feature_defs.plan import Plan, checked_plan
from skewless.offline.backfill.every_key import EveryKey
from skewless.offline.backfill.job import backfill_job
from skewless.offline.lookup import History
from skewless.offline.output import Job, gather
from skewless.pipelines.intake import parse_time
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
    return _run(plan, sources, partial(backfill_job, checked_plan(plan).scene(scene), rows, time_column))


def backfill_group(
    plan: Plan,
    group: str,
    at: object,
    *,
    scene: str | None = None,
    sources: Mapping[str, object] | None = None,
) -> pa.Table:
    """Computes a group's features for every one of its keys at one time, as for batch scoring.

    The keys of events are all those that had an event by then. Those of a table are all that had a row then.

    Args:
        plan: The compiled project, from `load`.
        group: The name of the group whose keys are wanted.
        at: The time: a timestamp, milliseconds or ISO 8601 text.
        scene: A scene whose features are wanted in place of the group's. It may have no other request and
            candidate columns than the group's key.
        sources: Tables or paths to read in place of the sources' own files, by source name.

    Returns:
        An Arrow table with a row for each key: the key, `request_time`, and a column for each feature.

    Raises:
        InputError: If the group or the scene is unknown, the scene needs other columns, or a source cannot
            be read.

    >>> table = skewless.backfill_group(skewless.load("."), "item_profile", "2025-03-02")
    >>> table.column_names[:2], len(table) == len(table["item_id"].unique())
    (['item_id', 'request_time'], True)
    """
    return _run(plan, sources, EveryKey.of(checked_plan(plan), group, parse_time(at), scene))


def _run(plan: Plan, sources: Mapping[str, object] | None, job: Job) -> pa.Table:
    table, result = gather(history := History(plan, sources), job)
    for message in (*history.warnings, *result.warnings):
        warnings.warn(message, SkewlessWarning, stacklevel=3)
    return table
