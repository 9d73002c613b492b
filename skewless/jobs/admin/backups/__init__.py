"""Backing up a live state, restoring it, and building its store afresh from the archive."""

from skewless.jobs.admin.backups.back_up import backup
from skewless.jobs.admin.backups.rebuilding import rebuild
from skewless.jobs.admin.backups.restoring import restore

__all__ = ["backup", "rebuild", "restore"]
