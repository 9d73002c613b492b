"""What operators see: each worker's `readiness`, `metrics` and `logs`.

A probe or a scrape reaches one worker, which asks its `peers` for theirs.
"""

from skewless.online.service.monitoring.logs import log, log_as_json
from skewless.online.service.monitoring.metrics import WorkerMetrics, exposition
from skewless.online.service.monitoring.peers import Peers
from skewless.online.service.monitoring.readiness import Readiness

__all__ = ["Peers", "Readiness", "WorkerMetrics", "exposition", "log", "log_as_json"]
