"""Writes the files of a new project."""

from collections.abc import Mapping
from pathlib import Path

from skewless.errors import InputError
from skewless.files import fill_folder, undo_killed_fill

_STARTER = Path(__file__).with_name("starter")


def starter_files() -> dict[str, bytes]:
    """The starter project's contents, by relative path."""
    paths = [
        *sorted(_STARTER.glob("*.yaml")),
        *sorted(_STARTER.glob("tests/*.yaml")),
        *sorted(_STARTER.glob("data/*.csv")),
    ]
    return {path.relative_to(_STARTER).as_posix(): path.read_bytes() for path in paths}


def create(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """Writes all of the files and returns their names. If one exists, it raises and writes none."""
    undo_killed_fill(folder)
    if taken := [name for name in files if (folder / name).exists() or (folder / name).is_symlink()]:
        raise InputError(
            f"{folder} already has {', '.join(taken)}; init overwrites nothing, so name a new folder"
        )
    with fill_folder(folder, last="skewless.yaml") as scratch:
        for name, content in files.items():
            (scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (scratch / name).write_bytes(content)
    return list(files)
