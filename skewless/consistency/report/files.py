"""A check's report as files: JSON for programs, one HTML page for people, and CSV for spreadsheets."""

import json
from pathlib import Path

from skewless.consistency.differences import Report
from skewless.consistency.report.html_page import page
from skewless.consistency.report.sheets import examples_sheet, features_sheet
from skewless.files import Place, write_text

_FILES = {
    "report.json": lambda report: json.dumps(report.to_json(), indent=2, allow_nan=False) + "\n",
    "report.html": page,
    "features.csv": features_sheet,
    "examples.csv": examples_sheet,
}
FILE_NAMES = tuple(_FILES)


def write_report(report: Report, folder: Place | Path) -> None:
    texts = {name: render(report) for name, render in _FILES.items()}
    for name, text in texts.items():
        write_text(text, folder / name)
