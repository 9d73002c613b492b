"""`skewless.Spark`: backfills and samples inside a Spark program, with DataFrames in and out."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from typing import Any

from skewless.errors import SkewlessWarning
from skewless.feature_defs.plan import Plan, checked_plan
from skewless.offline.backfill import EveryKey, backfill_job
from skewless.offline.engines import DEFAULT_TASK_BYTES
from skewless.offline.engines.spark import SparkEngine
from skewless.offline.lookup import History, StateReader
from skewless.offline.output import Job, as_data_frame
from skewless.offline.samples import SamplesJob
from skewless.pipelines.intake import parse_time
from skewless.pipelines.specs import REQUEST_TIME


class Spark:
    """Runs jobs on your own SparkSession, with the same results as in one process.

    A job runs when it is called, so bad input raises at once. The DataFrame that it returns reads the result
    from Spark's shuffle files, in no set order.

    Args:
        session: A classic `SparkSession`.
        task_bytes: The working memory of one Python task.

    Raises:
        InputError: If the session is one of Spark Connect.

    >>> from pyspark.sql import SparkSession
    >>> local = {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"}
    >>> jobs = skewless.Spark(SparkSession.builder.config(map=local).getOrCreate())
    >>> plan = skewless.load(".")
    >>> features = jobs.backfill(plan, "feed", "data/requests.csv")
    >>> features.count() == len(skewless.backfill(plan, "feed", "data/requests.csv"))
    True
    >>> jobs.backfill_group(plan, "item_profile", "2025-03-02").columns[:2]
    ['item_id', 'request_time']
    >>> samples = jobs.samples(plan, "feed", state="state", until="2025-03-03")
    >>> samples.where("not verified").count()
    0
    """

    def __init__(self, session: Any, *, task_bytes: int = DEFAULT_TASK_BYTES) -> None:
        self._engine = SparkEngine(session, task_bytes)

    def backfill(
        self,
        plan: Plan,
        scene: str,
        rows: object,
        *,
        sources: Mapping[str, object] | None = None,
        time_column: str = REQUEST_TIME,
    ) -> Any:
        """Adds a scene's features to rows, each as it stood at the row's own time. `Spark` has an example.

        Args:
            plan: The compiled project, from `load`.
            scene: The name of the scene whose features are wanted.
            rows: A DataFrame, a path or a `catalog://` name, with the scene's columns and a time.
            sources: DataFrames, paths or `catalog://` names to read in place of the sources' own files.
            time_column: The column with each row's time.

        Returns:
            A DataFrame of the rows, with a column for each feature.

        Raises:
            InputError: If the scene is unknown, a column is missing, or a value cannot be read.
            SkewlessError: If Spark gives up on a task. The message has the cause.
        """
        return self._run(
            plan, sources, partial(backfill_job, checked_plan(plan).scene(scene), rows, time_column)
        )

    def backfill_group(
        self,
        plan: Plan,
        group: str,
        at: object,
        *,
        scene: str | None = None,
        sources: Mapping[str, object] | None = None,
    ) -> Any:
        """Computes a group's features for every key, as `skewless.backfill_group`. `Spark` has an example.

        Args:
            plan: The compiled project, from `load`.
            group: The name of the group whose keys are wanted.
            at: The time: a timestamp, milliseconds or ISO 8601 text.
            scene: A scene whose features are wanted in place of the group's.
            sources: DataFrames, paths or `catalog://` names to read in place of the sources' own files.

        Returns:
            A DataFrame with a row for each key: the key, `request_time`, and a column for each feature.

        Raises:
            InputError: If the group or the scene is unknown, the scene needs other columns than the key, or
                a source cannot be read.
            SkewlessError: If Spark gives up on a task. The message has the cause.
        """
        return self._run(plan, sources, EveryKey.of(checked_plan(plan), group, parse_time(at), scene))

    def samples(
        self,
        plan: Plan,
        scene: str,
        *,
        state: str | PathLike[str] | None = None,
        until: object = None,
        labels: Sequence[str] | None = None,
        sources: Mapping[str, object] | None = None,
    ) -> Any:
        """Builds the training samples that `skewless samples` writes. `Spark` has an example.

        Args:
            plan: The compiled project, from `load`.
            scene: The name of a scene that has `impressions`.
            state: The state folder whose logs are joined. Without it, features are backfilled.
            until: A time up to which the logs are complete. By default each source must show how far it is.
            labels: The labels to include, by default all.
            sources: DataFrames, paths or `catalog://` names to read in place of the sources' own files.

        Returns:
            A DataFrame with a row for each sample whose labels have closed.

        Raises:
            InputError: If the scene or a label is unknown, or a source cannot be read.
            StateError: If `state` is not a state folder, or is damaged.
            SkewlessError: If Spark gives up on a task. The message has the cause.
        """
        spec, reader = checked_plan(plan).scene(scene), None if state is None else StateReader(state)
        return self._run(
            plan, sources, SamplesJob(spec, reader, None if until is None else parse_time(until), labels)
        )

    def _run(self, plan: Plan, sources: Mapping[str, object] | None, job: Job) -> Any:
        history = History(plan, sources, engine=self._engine)
        frame, result = as_data_frame(history, job)
        for message in dict.fromkeys([*history.warnings, *result.warnings]):
            warnings.warn(message, SkewlessWarning, stacklevel=3)
        return frame
