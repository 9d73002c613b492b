"""Decides the stage at which each group's features are joined to a sample.

- `request`: logged once for each request.
- `rank_win`: logged only for the candidates that win.
- `impression`: not logged, but read later from the archive as of the request's pin.
"""

from skewless.feature_defs.compiler.features import CheckedGroup
from skewless.pipelines.specs import Stage


def stage_of(checked: CheckedGroup, is_per_candidate: bool) -> Stage:
    """Returns the stage that the group asks for, or else `impression` for a table and `request` for events.

    A group whose key differs between candidates gets `rank_win` in place of `request`.
    """
    stage = checked.stage or ("impression" if checked.group.source.kind == "table" else "request")
    return "rank_win" if stage == "request" and is_per_candidate else stage
