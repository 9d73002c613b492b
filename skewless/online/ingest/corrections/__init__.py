"""Finds what a load must correct: the archived rows that a source's files have changed or removed.

1. `loaded_files` compares the files with those of earlier loads, and finds the ones that have gone missing.
2. `coverage` decides which rows the files speak for. It spares those of missing files, and the live ones
   that `exported_times` does not show them to have reached.
3. `archived` reads the archive's rows, and `matching` finds the equal rows of the files.
4. `identities` tells which of the other rows are two versions of one.
5. `comparison` drives these steps, and makes the retractions.

`bulk_load` commits the retractions with the new rows, and `remerge` then corrects the keys that they touch.
"""

from skewless.online.ingest.corrections.archived import ArchivedSource
from skewless.online.ingest.corrections.comparison import ROWS_PER_COMMIT, SourceCorrection
from skewless.online.ingest.corrections.identities import LoadCounts
from skewless.online.ingest.corrections.loaded_files import ALL_TIME, FileListing, LoadedFile, LoadRecord

__all__ = [
    "ALL_TIME",
    "ROWS_PER_COMMIT",
    "ArchivedSource",
    "FileListing",
    "LoadCounts",
    "LoadRecord",
    "LoadedFile",
    "SourceCorrection",
]
