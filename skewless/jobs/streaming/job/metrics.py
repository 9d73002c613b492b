"""Serves a streaming job's status to Prometheus."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from skewless.errors import InputError
from skewless.jobs.streaming.job.status import JobStatus, count_path
from skewless.pipelines.joins.live.dataflow import NEVER_MS

_PREFIX = "skewless_stream_"
# The labels for the parts of a count's dotted name. Any other count that has parts is counted by source.
_COUNT_LABELS = {
    "labels": ("label", "outcome"),
    "left_out": ("reason",),
    "late": ("kind",),
    "request_lost": ("kind",),
}


class StatusCollector:
    """Reads the job's status at each scrape. It copies each dict first, since the job keeps writing to it."""

    def __init__(self, status: JobStatus) -> None:
        self._status = status

    def collect(self) -> list[Metric]:
        return [family for family in (*self._counters(), *self._gauges()) if family.samples]

    def _counters(self) -> list[Metric]:
        families: dict[str, CounterMetricFamily] = {}
        for dotted_name, count in sorted(dict(self._status.counts).items()):
            name, *label_values = count_path(dotted_name)
            if name not in families:
                meaning = f"The job's count of `{name}`, as in its summary."
                labels = _COUNT_LABELS.get(name, ("source",))
                families[name] = CounterMetricFamily(_PREFIX + name, meaning, labels=labels)
            families[name].add_metric(label_values, count)
        return list(families.values())

    def _gauges(self) -> list[Metric]:
        status = self._status
        messages = _gauge("lag_messages", "Unread messages of a partition.", "partition")
        log_bytes = _gauge("lag_bytes", "Unread bytes of a stage log file.", "file")
        for name, lag in sorted(dict(status.lag).items()):
            (messages if name.endswith("]") else log_bytes).add_metric([name], lag)
        watermark = _gauge("watermark_seconds", "The watermark of the sample join.")
        if status.watermark_ms != NEVER_MS:
            watermark.add_metric([], status.watermark_ms / 1000)
        held = _gauge("join_held", "1 while the sample join waits for this source.", "source")
        label_time = _gauge("label_time_seconds", "The time of an awaited source's newest event.", "source")
        for source in status.awaited_sources:
            held.add_metric([source.name], source.holds_join)
            if source.reached_ms != NEVER_MS:
                label_time.add_metric([source.name], source.reached_ms / 1000)
        plan = _gauge("plan", "1 for the plan that the job runs.", "fingerprint")
        if status.plan:
            plan.add_metric([status.plan], 1)
        return [messages, log_bytes, watermark, held, label_time, plan]


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(_PREFIX + name, meaning, labels=labels)


@contextmanager
def serving_metrics(status: JobStatus, address: tuple[str, int] | None) -> Iterator[None]:
    """Serves the metrics at `address`, if one is given, until the `with` block ends."""
    if address is None:
        yield
        return
    host, port = address
    registry = CollectorRegistry()
    registry.register(StatusCollector(status))
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise InputError(f"cannot serve metrics at {host}:{port}: {error.strerror}") from None
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
