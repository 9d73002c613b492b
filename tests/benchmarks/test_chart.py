from xml.etree import ElementTree

import pytest

from benchmarks.chart import chart, sections
from benchmarks.harness import Result
from benchmarks.tables import table
from tests.docs.pages import ROOT

PAGE = ROOT / "docs/reference/performance.md"


def test_the_manual_has_the_chart_of_its_tables():
    page = PAGE.read_text(encoding="utf-8")

    assert sum(map(len, sections(page).values())) == page.count(" | **")
    assert PAGE.with_suffix(".svg").read_text(encoding="utf-8") == chart(page), (
        "run: python -m benchmarks.chart docs/reference/performance.md"
    )


def test_ratios_and_targets_lie_on_one_log_scale():
    results = [
        Result("`a < b` & c", "peer", (1e-5,), (1.0,), target=0.1),
        Result("slow", "peer", (1000.0,), (1.0,), target=10),
        Result("level", "peer", (1.0,), (1.0,)),
    ]

    svg = ElementTree.fromstring(chart(f"# Page\n\n## Part\n\n{table(results)}"))

    def last(style: str, count: int = 1) -> list[ElementTree.Element]:
        """The legend's come first."""
        return svg.findall(f"*[@class='{style}']")[-count:]

    one_x = float(last("level")[0].get("x1"))
    tenth_x, ten_x = (float(line.get("x1")) for line in last("target", 2))
    missed_x = last("missed")[0].get("d").removeprefix("M").split()[0]
    places = [tenth_x, last("met")[0].get("cx"), missed_x, last("untargeted")[0].get("cx")]
    assert [(float(x) - one_x) / (ten_x - one_x) for x in places] == pytest.approx([-1, -5, 3, 0], abs=0.02)
    assert "a < b & c" in svg.itertext()
