"""`backup`, `restore` and `rebuild`: the jobs that recover a state.

`back_up` packs a live state into a `tar_file`. `restoring` unpacks one, and `erasures` takes out the keys
that were forgotten since. `rebuilding` then fills the store from the archive.
"""

from skewless.jobs.admin.backups.back_up import backup
from skewless.jobs.admin.backups.rebuilding import rebuild
from skewless.jobs.admin.backups.restoring import restore

__all__ = ["backup", "rebuild", "restore"]
