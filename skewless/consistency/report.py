"""A check's report as files: report.json, and a report.html that needs nothing else to open."""

import json
from importlib.resources import files
from pathlib import Path

import jinja2

from skewless.consistency.findings import Report
from skewless.offline.files import write_text

_MAX_SHOWN_CHARACTERS = 2000


def write_report(report: Report, folder: Path) -> None:
    page = _page(report)
    write_text(json.dumps(report.to_json(), indent=2) + "\n", folder / "report.json")
    write_text(page, folder / "report.html")


def _page(report: Report) -> str:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,}".format, share=_share, literal=_literal)
    template = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    findings = sorted(
        (report.inputs | report.features).items(), key=lambda item: (-item[1].mismatched, -item[1].suspected)
    )
    return environment.from_string(template).render(report=report, findings=findings)


def _share(part: int, whole: int) -> str:
    """Never rounds a few rows down to none, or most of them up to all."""
    share = part / whole
    return "<0.1%" if 0 < share < 0.001 else ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def _literal(value: object) -> str:
    """As JSON, so that null, "null" and "" look different."""
    text = json.dumps(value, ensure_ascii=False)
    return (
        text if len(text) <= _MAX_SHOWN_CHARACTERS else f"{text[:_MAX_SHOWN_CHARACTERS]}… (see report.json)"
    )
