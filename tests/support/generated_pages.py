"""Pages of the manual whose end is written from a registry."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class GeneratedPage:
    """`module` is the one to run to refresh it, and `lines` gives what follows its mark."""

    name: str
    module: str
    lines: Callable[[], list[str]]

    @property
    def path(self) -> Path:
        return Path(__file__).parents[2] / "docs/reference" / self.name

    def refreshed(self) -> str:
        mark = f"<!-- Generated from here on: python -m {self.module} -->\n"
        return (
            self.path.read_text(encoding="utf-8").partition(mark)[0] + mark + "\n".join(self.lines()) + "\n"
        )

    def refresh(self) -> None:
        self.path.write_text(self.refreshed(), encoding="utf-8")


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
