"""`apply`, `rollback`, `gc` and `forget`: the jobs that change a state while it serves.

`switch_plans` has `apply` and `rollback`, which first `build_states`. `garbage_collection` frees the archived
rows that `retention` chooses. `forget_key` erases the rows that `key_search` finds.
"""

from skewless.jobs.admin.changes.forget_key import forget
from skewless.jobs.admin.changes.garbage_collection import collect_garbage
from skewless.jobs.admin.changes.switch_plans import Switch, apply, rollback

__all__ = ["Switch", "apply", "collect_garbage", "forget", "rollback"]
