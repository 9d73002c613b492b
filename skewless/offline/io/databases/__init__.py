"""Reads a table or a query from a database, as columns of raw values.

`connections` picks the driver and opens one read-only transaction for each database. `interface` says what a
connection can do. `sqlite` implements that, and so do `duckdb` and `adbc`, which share `arrow_results`.
`postgresql` refines `adbc`. `time_filters` writes the condition that leaves out rows by their time.
`credentials` reads secrets from the environment and keeps them out of errors. `kept_results` stands in for a
snapshot where a driver gives none.
"""

from skewless.offline.io.databases.connections import Connections
from skewless.offline.io.databases.interface import EVERY_ROW, ResultBatch, ResultColumn
from skewless.offline.io.databases.kept_results import KeptResults
from skewless.offline.io.databases.time_filters import TimeFilter

__all__ = ["EVERY_ROW", "Connections", "KeptResults", "ResultBatch", "ResultColumn", "TimeFilter"]
