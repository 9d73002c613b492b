"""Point-in-time reads of a source's files, or of a state's archive and logs."""

from skewless.offline.lookup.archive import hold_archived
from skewless.offline.lookup.arrived import ArrivedRows
from skewless.offline.lookup.history import History
from skewless.offline.lookup.key_routes import Reply
from skewless.offline.lookup.log_selection import logs_of
from skewless.offline.lookup.memory_estimates import (
    DEFAULT_TASK_BYTES,
    default_memory_bytes,
    inputs_fingerprint,
    needed_bytes,
    reads_only_files,
    task_bytes_within,
)
from skewless.offline.lookup.part_views import PartHistory, PartReader
from skewless.offline.lookup.passed_columns import Shape, conformed, shapes_of, shared_schema
from skewless.offline.lookup.point_in_time import Computed, Question, RemoteRows, Stored, features_at
from skewless.offline.lookup.questions import HITS, Asker, Served, Tables, Topic, ask_columns, tallied
from skewless.offline.lookup.requests import (
    RequestRows,
    refuse_missing,
    request_rows,
    time_spelling,
    typed_rows,
)
from skewless.offline.lookup.scans import Held, Sources
from skewless.offline.lookup.stage_logs import deal_logs, log_work_bytes, row_bytes
from skewless.offline.lookup.state_reader import SceneLogs, StateReader
from skewless.offline.lookup.stored_features import StoredReads
from skewless.offline.lookup.winners import LoggedWins, Winners, rebuild, rebuild_winners

__all__ = [
    "DEFAULT_TASK_BYTES",
    "HITS",
    "ArrivedRows",
    "Asker",
    "Computed",
    "Held",
    "History",
    "LoggedWins",
    "PartHistory",
    "PartReader",
    "Question",
    "RemoteRows",
    "Reply",
    "RequestRows",
    "SceneLogs",
    "Served",
    "Shape",
    "Sources",
    "StateReader",
    "Stored",
    "StoredReads",
    "Tables",
    "Topic",
    "Winners",
    "ask_columns",
    "conformed",
    "deal_logs",
    "default_memory_bytes",
    "features_at",
    "hold_archived",
    "inputs_fingerprint",
    "log_work_bytes",
    "logs_of",
    "needed_bytes",
    "reads_only_files",
    "rebuild",
    "rebuild_winners",
    "refuse_missing",
    "request_rows",
    "row_bytes",
    "shapes_of",
    "shared_schema",
    "tallied",
    "task_bytes_within",
    "time_spelling",
    "typed_rows",
]
