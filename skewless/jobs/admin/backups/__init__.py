"""Backing up a live state, restoring it, and building its store afresh from the archive."""

from skewless.jobs.admin.backups import rebuilding, restoring
from skewless.jobs.admin.backups.back_up import backup

__all__ = ["backup", "rebuilding", "restoring"]
