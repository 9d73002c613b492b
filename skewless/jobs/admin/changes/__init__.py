"""Jobs that change a live state: `apply`, `rollback`, `gc` and `forget`."""

from skewless.jobs.admin.changes.forget_key import forget
from skewless.jobs.admin.changes.garbage_collection import collect_garbage
from skewless.jobs.admin.changes.switch_plans import Switch, apply, rollback

__all__ = ["Switch", "apply", "collect_garbage", "forget", "rollback"]
