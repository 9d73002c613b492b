"""Runs the manual. The blocks of one page run in order, in a fresh `skewless init` project."""

import re
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import yaml

import skewless
from skewless.errors import DefinitionError
from tests.docs.pages import MANUAL, Block, blocks_of, name_of
from tests.docs.shell import run_script

INSTALLS = re.compile(r"^[^#\n]*(?<![\w-])(make|git clone|pip)(?![\w-])", re.MULTILINE)
NAMES_A_FILE = re.compile(r"# (\S+\.ya?ml)\n")
RUN = ("yaml", "python", "sh")


class Reader:
    """Someone who follows one page. Its Python blocks share their variables."""

    def __init__(self, page: Path, folder: Path) -> None:
        self._page = page
        self._folder = folder
        self._variables = {"__name__": "__main__"}
        run_script("skewless init .", folder)

    def follow(self, block: Block) -> None:
        try:
            if block.language == "yaml":
                self._save(block.text)
            elif block.language == "python":
                code = compile("\n" * (block.line - 1) + block.text, str(self._page), "exec")
                with chdir(self._folder):
                    exec(code, self._variables)
            elif not INSTALLS.search(block.text):
                run_script(block.text, self._folder)
        except Exception as error:
            error.add_note(f"in the block at {self._page}:{block.line}")
            raise

    def _save(self, text: str) -> None:
        yaml.safe_load(text)
        if named := NAMES_A_FILE.match(text):
            path = self._folder / named[1]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
            skewless.load(self._folder)


def runnable_blocks(page: Path) -> list[Block]:
    return [block for block in blocks_of(page) if block.language in RUN]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in MANUAL if runnable_blocks(page)], ids=name_of)
def test_examples_run(tmp_path, page):
    reader = Reader(page, tmp_path)

    for block in runnable_blocks(page):
        reader.follow(block)


@pytest.mark.parametrize("page", MANUAL, ids=name_of)
def test_no_example_escapes_the_run_under_another_language_name(page):
    assert {block.language for block in blocks_of(page)} <= {*RUN, "text", "json", "csv", "mermaid"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "text", "error"),
    [
        ("yaml", "# more.yaml\nfeatures: {broken: no_such_feature + 1}\n", DefinitionError),
        ("python", "assert 1 + 1 == 3", AssertionError),
        ("sh", "skewless no-such-command | cat\ntrue", subprocess.CalledProcessError),
    ],
)
def test_a_wrong_example_fails_with_its_place(tmp_path, language, text, error):
    with pytest.raises(error, match=r"page\.md:7"):
        Reader(Path("page.md"), tmp_path).follow(Block(language, 7, text))
