"""How a stream of samples tells `gc` which logs it has yet to finish with, even while it is stopped."""

from pathlib import Path
from typing import NamedTuple

from skewless.files import make_folder
from skewless.online.state.folder import StateFolder
from skewless.pipelines.formats.state_folder import layout


class Claim(NamedTuple):
    """The scene's requests from `from_ms` on may still become samples."""

    scene: str
    from_ms: int


def stake(folder: StateFolder, job: str, claim: Claim) -> None:
    make_folder(folder.path / layout.CLAIMS)
    folder.write_notes(f"{layout.CLAIMS}/{job}.json", claim._asdict())


def claims(folder: StateFolder) -> dict[Path, Claim]:
    paths = sorted((folder.path / layout.CLAIMS).glob("*.json"))
    return {path: Claim(**folder.read_notes(f"{layout.CLAIMS}/{path.name}")) for path in paths}
