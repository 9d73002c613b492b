"""Reads a job's inputs, and computes a scene's features as of each row's time. It works on any engine.

1. `history` reads the sources' files and `archive` their committed rows, each into `scans`. `requests` reads
   the rows to backfill. `stage_logs` reads what serving logged, through `state_reader`.
2. `point_in_time` computes a scene's features, one level of stored reads after another.
3. `stored_features` does one level's reads, by a broadcast or by a shuffle along `key_routes`.
4. `winners` rebuilds served rows from the logs and the archive. `misses` says why a join found nothing.
"""

from skewless.offline.lookup.archive import commit_times, last_commit, scan_archive
from skewless.offline.lookup.history import History, scan_spec
from skewless.offline.lookup.key_routes import visible_span
from skewless.offline.lookup.log_selection import LogPart, select_logs
from skewless.offline.lookup.memory_estimates import needed_bytes
from skewless.offline.lookup.misses import JoinSide, why_no_match
from skewless.offline.lookup.point_in_time import (
    Computed,
    FeatureReader,
    KeyTimes,
    LookupCounts,
    Question,
    SceneRows,
    Stored,
    compute_features,
    features_at,
)
from skewless.offline.lookup.requests import (
    RequestRows,
    refuse_missing,
    request_rows,
    time_spelling,
    typed_rows,
)
from skewless.offline.lookup.scans import SourceScan, rows_within
from skewless.offline.lookup.snapshot_loads import snapshot_load, with_earlier_changes
from skewless.offline.lookup.stage_logs import PlanLogs, log_work_bytes, partition_logs, scene_row_bytes
from skewless.offline.lookup.state_reader import SceneLogs, StateReader
from skewless.offline.lookup.stored_features import ArchiveFeatures, ArrivedFeatures, FileFeatures
from skewless.offline.lookup.winners import LoggedWins, Winners, rebuild, rebuild_served

__all__ = [
    "ArchiveFeatures",
    "ArrivedFeatures",
    "Computed",
    "FeatureReader",
    "FileFeatures",
    "History",
    "JoinSide",
    "KeyTimes",
    "LogPart",
    "LoggedWins",
    "LookupCounts",
    "PlanLogs",
    "Question",
    "RequestRows",
    "SceneLogs",
    "SceneRows",
    "SourceScan",
    "StateReader",
    "Stored",
    "Winners",
    "commit_times",
    "compute_features",
    "features_at",
    "last_commit",
    "log_work_bytes",
    "needed_bytes",
    "partition_logs",
    "rebuild",
    "rebuild_served",
    "refuse_missing",
    "request_rows",
    "rows_within",
    "scan_archive",
    "scan_spec",
    "scene_row_bytes",
    "select_logs",
    "snapshot_load",
    "time_spelling",
    "typed_rows",
    "visible_span",
    "why_no_match",
    "with_earlier_changes",
]
