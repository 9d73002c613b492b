"""Adapts the manual's pages, which are written to be read on GitHub, to the site that MkDocs builds."""

import json
import logging
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.pages import Page

import skewless

_DOCSTRINGS_MARK = "<!-- The site adds the docstring of each public name here. -->"
_WITHOUT_PUBLIC_CONSTRUCTOR = {"Batch", "ModelSpec", "Plan", "Ranked", "Served"}
_RELATIVE_LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]+)(?:#[^)]*)?\)")
_logger = logging.getLogger("mkdocs.hooks")


def on_page_markdown(markdown: str, *, page: Page, config: MkDocsConfig, **_: object) -> str:
    markdown = markdown.replace(_DOCSTRINGS_MARK, _docstrings())
    markdown = markdown.replace(r"\|", "|")  # Only GitHub needs this escape in a table's code.
    return _with_paths_for_outside_links(markdown, Path(page.file.abs_src_path), Path(config.docs_dir))


def _docstrings() -> str:
    """Returns the lines that make mkdocstrings print the docstring of each public name."""
    lines = ["## Docstrings"]
    for name in skewless.__all__:
        options = {"merge_init_into_class": name not in _WITHOUT_PUBLIC_CONSTRUCTOR}
        if name == "Plan":
            options["members"] = False  # Its docstring lists the two that are public.
        lines.append(f"::: skewless.{name}\n    options: {json.dumps(options)}")
    return "\n\n".join(lines)


def _with_paths_for_outside_links(markdown: str, page: Path, docs: Path) -> str:
    """The site holds only docs/, so a link to any other file becomes that file's path in the repository."""

    def replacement(link: re.Match[str]) -> str:
        target = (page.parent / link[2]).resolve()
        if target.is_relative_to(docs):
            return link[0]
        if not target.exists():
            _logger.warning("%s links to %s, which does not exist", page, link[2])
        path = target.relative_to(docs.parent).as_posix()
        return link[1] if link[1].strip("`/") == path else f"{link[1]} (`{path}`)"

    return _RELATIVE_LINK.sub(replacement, markdown)
