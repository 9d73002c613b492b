"""Long work on the store, which one process does at a time."""

from skewless.online.ingest.maintenance.scheduler import Maintenance

__all__ = ["Maintenance"]
