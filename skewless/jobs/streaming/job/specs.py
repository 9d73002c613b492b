"""Holds the options of the streaming jobs. They are pickled and sent to wherever the job runs."""

from dataclasses import dataclass
from pathlib import Path

from skewless.feature_defs.plan import Plan
from skewless.online.kafka import Cluster
from skewless.pipelines.joins import needed_labels
from skewless.pipelines.joins.completeness import reaches_of
from skewless.pipelines.joins.live.dataflow import NEVER_MS


@dataclass(frozen=True, kw_only=True)
class StreamJob:
    """The options that both jobs have. The user's decoders are looked for in the folder `project`."""

    plan: Plan
    project: Path
    state: Path
    cluster: Cluster
    until_idle_ms: int | None = None
    accept_loss: bool = False


@dataclass(frozen=True, kw_only=True)
class IngestJob(StreamJob):
    store: str | None = None
    group: str | None = None


@dataclass(frozen=True, kw_only=True)
class StreamSamplesJob(StreamJob):
    """The options of `stream samples`. Samples go to the folder `out`, or else to `out_topic`.

    The runner fills in `closed_ms`, which has the impression time up to which each bucket's samples have
    closed.
    """

    scene: str
    labels: tuple[str, ...] | None = None
    out: Path | None = None
    out_topic: str | None = None
    log_topic: str | None = None
    lateness_ms: int = 60_000
    idle_ms: int = 10_000
    roll_ms: int = 60_000
    until_ms: int | None = None
    eager: bool = False
    closed_ms: tuple[int, ...] = (NEVER_MS,)

    @property
    def awaited_labels(self) -> list[str]:
        """The label sources that hold the join while they are silent. With `until_ms`, none does."""
        scene = self.plan.scene(self.scene)
        labels = needed_labels(scene, scene.labels if self.labels is None else self.labels)
        awaited = reaches_of(labels).keys() - self.plan.may_be_silent
        return sorted(awaited) if self.until_ms is None else []

    @property
    def awaited_impressions(self) -> list[str]:
        """The impression sources that hold the join if they fall silent while requests are being served."""
        impressions = self.plan.scene(self.scene).impressions
        assert impressions is not None
        awaited = {leaf.name for leaf in impressions.source.leaves} - self.plan.may_be_silent
        return sorted(awaited) if self.until_ms is None else []
