import re
from pathlib import Path

import pytest

from tests.docs.pages import ALL_PAGES, INDEX, MANUAL, ROOT, name_of, prose_of


def local_links(page: Path) -> list[tuple[Path, str]]:
    """The file and the anchor of each link that stays within the repository."""
    prose = re.sub(r"`[^`\n]*`", "", prose_of(page))
    links = [link.partition("#") for link in re.findall(r"\]\(([^)\s:]+)\)", prose)]
    return [((page.parent / file).resolve() if file else page, anchor) for file, _, anchor in links]


def anchors(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.+)$", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", ALL_PAGES, ids=name_of)
def test_links_resolve(page):
    broken = [
        f"{file}#{anchor}"
        for file, anchor in local_links(page)
        if not (file.is_relative_to(ROOT) and file.exists()) or (anchor and anchor not in anchors(file))
    ]

    assert broken == []


def test_the_readme_links_to_the_index_and_the_index_to_every_page_of_the_manual():
    readme, *pages = MANUAL

    assert INDEX in {file for file, _ in local_links(readme)}
    assert set(pages) - {INDEX} <= {file for file, _ in local_links(INDEX)}
