"""Lets a stream of samples tell `gc` which stage logs it still needs, even while it is stopped."""

from pathlib import Path
from typing import NamedTuple

from skewless.files import make_folder
from skewless.online.state.folder import StateFolder
from skewless.pipelines.formats.state_folder import layout


class LogClaim(NamedTuple):
    """Says that the scene's requests from `from_ms` on may still become samples."""

    scene: str
    from_ms: int


def save_claim(folder: StateFolder, job: str, claim: LogClaim) -> None:
    make_folder(folder.path / layout.CLAIMS)
    folder.write_notes(f"{layout.CLAIMS}/{job}.json", claim._asdict())


def read_claims(folder: StateFolder) -> dict[Path, LogClaim]:
    """Every job's claim, by the path of its file."""
    paths = sorted((folder.path / layout.CLAIMS).glob("*.json"))
    return {path: LogClaim(**folder.read_notes(f"{layout.CLAIMS}/{path.name}")) for path in paths}
