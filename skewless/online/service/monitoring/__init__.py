"""TODO"""

from skewless.online.service.monitoring import metrics
from skewless.online.service.monitoring.logs import log, log_as_json
from skewless.online.service.monitoring.peers import Peers
from skewless.online.service.monitoring.readiness import Readiness

__all__ = ["Peers", "Readiness", "log", "log_as_json", "metrics"]
