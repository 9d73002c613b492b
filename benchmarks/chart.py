"""The chart of a page's ratios. It is drawn from the page's tables, so it is right whichever were rerun.

`python -m benchmarks.chart docs/reference/performance.md` draws it again with no benchmark run.
"""

import math
import re
import sys
import textwrap
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import NamedTuple

_WIDTH, _LINE, _TOP = 900, 18, 62
_TASK_X, _PEER_X, _PLOT_X, _PLOT_WIDTH = 20, 380, 565, 285
_TASK_LETTERS, _PEER_LETTERS = 57, 29

# It paints its own background, since a site's theme need not be the system's.
_STYLE = """
svg { font: 11px system-ui, sans-serif; --paper: #fff; --ink: #1f2328; --faint: #59636e; --grid: #d8dee4;
  --met: #0969da; --missed: #c4400a }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --ink: #e6edf3; --faint: #9ea7b3; --grid: #30363d;
    --met: #58a6ff; --missed: #ff9a5c }
}
text { fill: var(--ink); dominant-baseline: central }
.paper { fill: var(--paper) } .stripe { fill: var(--grid); opacity: .3 }
.section { font-size: 12px; font-weight: 600 } .faint { fill: var(--faint) }
.grid { stroke: var(--grid) } .level, .gap { stroke: var(--faint) }
.target { stroke: var(--ink); stroke-width: 2 }
.met { fill: var(--met) } .missed { fill: var(--missed) }
.untargeted { fill: var(--paper); stroke: var(--faint); stroke-width: 1.5 }
"""
_NUMBER = r"\d[\d.e+-]*"
_ROW = re.compile(
    rf"\| (?P<task>[^|]+) \|[^|]+\| (?P<peer>[^|]+) \|[^|]+\| \*\*(?P<ratio>{_NUMBER})\*\*[^|]*"
    rf"\| (?:(?P<target>{_NUMBER}): \**(?P<verdict>met|missed))?"
)


class Row(NamedTuple):
    task: str
    peer: str
    ratio: float
    target: float | None
    verdict: str


class _Axis(NamedTuple):
    """Its ends, as powers of ten."""

    low: float
    high: float

    def x(self, ratio: float) -> float:
        return round(_PLOT_X + _PLOT_WIDTH * (math.log10(ratio) - self.low) / (self.high - self.low), 1)


def draw_beside(page: Path) -> None:
    page.with_suffix(".svg").write_text(chart(page.read_text(encoding="utf-8")), encoding="utf-8")


def sections(page: str) -> dict[str, list[Row]]:
    """The rows that have a ratio, under their headings."""
    found: dict[str, list[Row]] = {}
    for section in page.split("\n## ")[1:]:
        heading, *lines = section.replace("`", "").splitlines()
        for row in filter(None, map(_ROW.match, lines)):
            target, verdict = row["target"] and float(row["target"]), row["verdict"] or "untargeted"
            found.setdefault(heading, []).append(
                Row(row["task"], row["peer"], float(row["ratio"]), target, verdict)
            )
    return found


def chart(page: str) -> str:
    found = sections(page)
    rows = [row for section in found.values() for row in section]
    powers = [math.log10(value) for row in rows for value in (row.ratio, row.target or 1)]
    axis = _Axis(min(0, *powers) - 0.15, max(0, *powers) + 0.15)
    y, body = _TOP, []
    for heading, section in found.items():
        body.append(_text(_TASK_X - 10, y + 3, heading, "section"))
        for number, row in enumerate(section):
            body += _row(row, y + 3 + (number + 1) * _LINE, axis, striped=number % 2 == 0)
        y += (len(section) + 1) * _LINE + 6
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" viewBox="0 0 {_WIDTH} {y + _LINE}">',
            f"<title>Ratios to peers, against their targets</title><style>{_STYLE}</style>",
            '<rect class="paper" width="100%" height="100%"/>',
            *_legend(),
            *_grid(axis, y),
            *body,
            "</svg>\n",
        ]
    )


def _legend() -> Iterator[str]:
    yield _text(
        _TASK_X - 10, 16, "Skewless's figure over its peer's, on a log scale: left is better", "section"
    )
    for x, verdict, label in (570, "met", "met"), (630, "missed", "missed"), (705, "untargeted", "no target"):
        yield _mark(x, 16, verdict) + _text(x + 10, 16, label)
    yield _line(795, 10, 795, 22, "target") + _text(803, 16, "target")


def _grid(axis: _Axis, bottom: int) -> Iterator[str]:
    for power in range(math.ceil(axis.low), math.floor(axis.high) + 1):
        x = axis.x(10**power)
        yield _line(x, _TOP - 8, x, bottom - 6, "grid" if power else "level")
        for y in _TOP - 18, bottom + 4:
            yield _text(x, y, f"{10**power:g}", "faint", "middle")


def _row(row: Row, y: int, axis: _Axis, striped: bool) -> Iterator[str]:
    if striped:
        yield f'<rect class="stripe" y="{y - _LINE // 2}" width="100%" height="{_LINE}"/>'
    yield _text(_TASK_X, y, textwrap.shorten(row.task, _TASK_LETTERS, placeholder=" …"))
    yield _text(_PEER_X, y, textwrap.shorten(row.peer, _PEER_LETTERS, placeholder=" …"), "faint")
    x = axis.x(row.ratio)
    if row.target:
        target_x = axis.x(row.target)
        yield _line(x, y, target_x, y, "gap") + _line(target_x, y - 6, target_x, y + 6, "target")
    yield _mark(x, y, row.verdict) + _text(_WIDTH - 6, y, f"{row.ratio:g}", anchor="end")


def _mark(x: float, y: int, verdict: str) -> str:
    """A miss differs in shape as well as in colour."""
    if verdict == "missed":
        return f'<path class="missed" d="M{x} {y}m0-6l6 6-6 6-6-6z"/>'
    return f'<circle class="{verdict}" cx="{x}" cy="{y}" r="4"/>'


def _line(x1: float, y1: int, x2: float, y2: int, style: str) -> str:
    return f'<line class="{style}" x1="{x1}" y1="{y1}" x2="{x2}" y2="{y2}"/>'


def _text(x: float, y: int, words: str, style: str = "ink", anchor: str = "start") -> str:
    return f'<text class="{style}" x="{x}" y="{y}" text-anchor="{anchor}">{escape(words, quote=False)}</text>'


if __name__ == "__main__":
    draw_beside(Path(sys.argv[1]))
