import pytest

from tests.support.cli import run


@pytest.fixture
def starter(tmp_path, monkeypatch):
    """The starter project, as the working directory."""
    folder = tmp_path / "project"
    run("init", folder)
    monkeypatch.chdir(folder)
    return folder
