from itertools import count
from pathlib import Path

import pytest

from skewless.feature_defs.compiler.passes import load


@pytest.fixture
def project_text():
    return Path(__file__).with_name("project.yaml").read_text()


@pytest.fixture
def load_text(tmp_path):
    """Loads a text as the one file of a new project."""
    numbers = count()

    def load_text(text):
        folder = tmp_path / str(next(numbers))
        folder.mkdir()
        (folder / "project.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load(folder)

    return load_text


@pytest.fixture
def edited(project_text, load_text):
    """Loads project.yaml with the first of each pair of texts replaced by the second."""

    def edited(*edits):
        text = project_text
        for old, new in edits:
            assert old in text
            text = text.replace(old, new, 1)
        return load_text(text)

    return edited


@pytest.fixture
def plan(edited):
    return edited()
