"""The project's Markdown pages, and the fenced blocks in them."""

import re
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
MANUAL = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
INDEX = ROOT / "docs/README.md"
CONTRIBUTING = ROOT / "CONTRIBUTING.md"
ALL_PAGES = [
    *MANUAL,
    CONTRIBUTING,
    *sorted(ROOT.glob("examples/**/*.md")),
    *sorted(ROOT.glob("tests/**/*.md")),
]

_FENCE = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Block:
    language: str
    line: int
    text: str


def name_of(page: Path) -> str:
    return page.relative_to(ROOT).as_posix()


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text(encoding="utf-8")
    return [
        Block(fence[1], text.count("\n", 0, fence.start(2)) + 1, dedent(fence[2]))
        for fence in _FENCE.finditer(text)
    ]


def prose_of(page: Path) -> str:
    return _FENCE.sub("", page.read_text(encoding="utf-8"))
