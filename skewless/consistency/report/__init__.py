"""Writes a check's report as JSON, HTML and CSV.

`files` writes the `html_page`, with its `charts`, and the `sheets`. `rendering` also serves the catalog.
"""

from skewless.consistency.report.files import FILE_NAMES, write_report
from skewless.consistency.report.rendering import rendered

__all__ = ["FILE_NAMES", "rendered", "write_report"]
