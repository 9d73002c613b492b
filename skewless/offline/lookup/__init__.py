"""Point-in-time reads of a source's files, or of a state's archive and logs."""

from skewless.offline.lookup.history import History, bad_rows_warning
from skewless.offline.lookup.point_in_time import (
    Computed,
    Question,
    RemoteRows,
    Stored,
    cap_warnings,
    features_at,
    miss_cause,
    miss_warning,
)
from skewless.offline.lookup.requests import (
    RequestRows,
    refuse_missing,
    request_rows,
    time_spelling,
    typed_rows,
)
from skewless.offline.lookup.state_reader import SceneLogs, StateReader
from skewless.offline.lookup.winners import LoggedWins, Winners, rebuild, rebuild_winners

__all__ = [
    "Computed",
    "History",
    "LoggedWins",
    "Question",
    "RemoteRows",
    "RequestRows",
    "SceneLogs",
    "StateReader",
    "Stored",
    "Winners",
    "bad_rows_warning",
    "cap_warnings",
    "features_at",
    "miss_cause",
    "miss_warning",
    "rebuild",
    "rebuild_winners",
    "refuse_missing",
    "request_rows",
    "time_spelling",
    "typed_rows",
]
