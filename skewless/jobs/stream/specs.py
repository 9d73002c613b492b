"""What a streaming job is asked to do. These travel to wherever it runs."""

from dataclasses import dataclass
from pathlib import Path

from skewless.feature_defs.plan import Plan
from skewless.online.kafka.cluster import Cluster
from skewless.pipelines.live.watermarks import NEVER_MS


@dataclass(frozen=True, kw_only=True)
class StreamJob:
    """`project` is where users' decoders are looked for."""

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
class SamplesJob(StreamJob):
    """Samples go to the folder `out`, or else to `out_topic`.

    The runner fills in `closed_ms`: for each bucket, the impression time up to which its samples have closed.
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
