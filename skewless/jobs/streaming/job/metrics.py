"""Serves a job's status to Prometheus."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from skewless.errors import InputError
from skewless.jobs.streaming.job.status import JobStatus, count_path
from skewless.pipelines.joins.live import NEVER_MS
from skewless.prometheus import CONTENT_TYPE, heading, sample_line

_LABELS = {
    "labels": ("label", "outcome"),
    "left_out": ("reason",),
    "late": ("kind",),
    "request_lost": ("kind",),
}


def exposition(status: JobStatus) -> str:
    series: dict[str, list[tuple[dict[str, str], float]]] = defaultdict(list)
    for name, count in sorted(dict(status.counts).items()):
        family, *values = count_path(name)
        labels = dict(zip(_LABELS.get(family, ("source",)), values, strict=False))
        series[f"{family}_total"].append((labels, count))
    for name, lag in sorted(dict(status.lag).items()):
        family, label = ("lag_messages", "partition") if name.endswith("]") else ("lag_bytes", "file")
        series[family].append(({label: name}, lag))
    if status.watermark_ms != NEVER_MS:
        series["watermark_seconds"] = [({}, status.watermark_ms / 1000)]
    for source in status.label_sources:
        series["join_held"].append(({"source": source.name}, int(source.holds_join)))
        if source.reached_ms != NEVER_MS:
            series["label_time_seconds"].append(({"source": source.name}, source.reached_ms / 1000))
    if status.plan:
        series["plan"] = [({"fingerprint": status.plan}, 1)]
    lines = []
    for family, samples in series.items():
        name = f"skewless_stream_{family}"
        lines += [heading(name), *(sample_line(name, labels, value) for labels, value in samples)]
    return "".join(lines)


@contextmanager
def serving_metrics(status: JobStatus, address: tuple[str, int] | None) -> Iterator[None]:
    if address is None:
        yield
        return

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                self.send_error(404)
                return
            body = exposition(status).encode()
            self.send_response(200)
            self.send_header("Content-Type", CONTENT_TYPE)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """A scrape is not worth a line."""

    try:
        server = ThreadingHTTPServer(address, Handler)
    except OSError as error:
        raise InputError(f"cannot serve metrics at {address[0]}:{address[1]}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="skewless-metrics", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()
