"""A project and state for commands to work on, and everything that a user can see of it afterwards."""

import json
import os
import re
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path

import pyarrow.parquet as pq

from skewless.pipelines.formats.state_folder import layout
from tests.support.cli import run
from tests.support.starter_state import ROWS, SCENE, facts_of, serve_starter

IS_THOROUGH = bool(os.environ.get("SKEWLESS_TEST_EVERY_STEP"))

_STATE = ("--state", "state")
_UNTIL = ("--until", "2025-03-02")
COMMANDS = {
    "init": ("init", "tmp/new"),
    "demo": ("demo", "--requests", "20", "--out", "tmp/demo"),
    "fit": ("fit", "."),
    "backfill": ("backfill", ".", *SCENE, *ROWS, "--out", "out/earlier.parquet"),
    "backfill by day": ("backfill", ".", *SCENE, *ROWS, "--out", "out/days", "--from", "2025-03-01"),
    "samples": ("samples", ".", *SCENE, *_STATE, *_UNTIL, "--out", "out/samples.parquet"),
    "check": ("check", ".", *SCENE, *_STATE, "--out", "out/report"),
    "catalog": ("catalog", ".", "--out", "out/catalog"),
    "monitor": ("monitor", ".", *SCENE, *_STATE, *_UNTIL, "--out", "out/monitor"),
    "replay": ("replay", ".", *SCENE, *ROWS, "--state", "new", "--out", "out/served.parquet"),
    "materialize": ("materialize", ".", *_STATE),
    "materialize anew": ("materialize", ".", "--state", "new"),
    "apply": ("apply", ".", *_STATE),
    "rollback": ("rollback", *_STATE),
    "gc": ("gc", *_STATE),
    "forget": ("forget", *_STATE, "--key", "user_id=u2"),
    "backup": ("backup", *_STATE, "--out", "out/backup.tar"),
    "restore": ("restore", "--from", "out/earlier.tar", "--state", "new"),
    "rebuild": ("rebuild", *_STATE),
}
"""Every command that writes, but for `serve` and the stream jobs, which need a client or a broker."""

_APPLIED = "scenes: {more: {candidate: {item_id: int64}, features: [item_price]}}"
_TO_APPLY = """
fitted: {categories: {fit: vocabulary, source: items, of: category}}
groups: {stock: {source: items, key: [category], features: {newest: {column: item_id}}}}
scenes: {more: {candidate: {category: string}, features: [newest]}}
"""


class Workspace:
    """Each command has work to do in it: a plan to apply or go back to, new rows, and files to replace."""

    def __init__(self, home: Path) -> None:
        self.folder, self._original = home / "work", home / "original"
        (self.folder / "tmp").mkdir(parents=True)
        with chdir(self.folder):
            serve_starter()
            Path("more.yaml").write_text(_APPLIED)
            run(*COMMANDS["apply"])
            Path("more.yaml").write_text(_TO_APPLY)
            run("fit", ".")
            run("backup", *_STATE, "--out", "out/earlier.tar")
            run("samples", ".", *SCENE, "--out", "out/earlier.parquet")
            with open("data/items.csv", "a") as items:
                items.write("1,tools,3.5,2025-03-02T00:00:00Z\n")
        shutil.copytree(self.folder, self._original)
        self.before = self.seen()

    def reset(self) -> None:
        """In the same place, since plans hold the paths of their sources."""
        shutil.rmtree(self.folder)
        shutil.copytree(self._original, self.folder)

    def seen(self) -> dict[str, object]:
        """The facts of each state, and the content of each other file that is not hidden."""
        seen: dict[str, object] = {}
        for parent, folders, files in os.walk(self.folder):
            place = Path(parent).relative_to(self.folder)
            folders[:] = [name for name in folders if not name.startswith((".", "_unfinished"))]
            if layout.MARKER in files:
                seen |= {f"{place}: {name}": fact for name, fact in facts_of(Path(parent)).items()}
            if place.name in ("state", "new") and not place.is_relative_to("tmp/new"):
                folders.clear()
                continue
            shown = (name for name in files if not name.startswith(".") and not name.endswith(".partial"))
            seen |= {_steady(str(place / name)): _content(Path(parent, name)) for name in shown}
        return seen

    def names(self) -> set[str]:
        """Of every file and folder, hidden or not. RocksDB looks after its own."""
        paths = (path.relative_to(self.folder) for path in self.folder.rglob("*"))
        return {_steady(str(path)) for path in paths if layout.STORE not in path.parts[:-1]}


def _steady(text: str) -> str:
    """Without the numbers that differ from run to run."""
    return re.sub(r"\d{19}-\d+-\w{8}|\d{16}|(?<=part-\d{5}-)[\w-]+|(?<=\"run\": \")[\w-]+", "N", text)


def _content(path: Path) -> object:
    """Reading it must fail, or give something else, if it is half written."""
    match path.suffix:
        case ".parquet":
            return pq.read_table(path, partitioning=None).to_pydict()
        case ".tar":
            with tarfile.open(path) as tar:
                return tar.getnames()[-1]
        case ".html":
            return path.read_text().rstrip().endswith("</html>")
        case ".json":
            return sorted(json.loads(path.read_bytes())) if "fitted" not in path.parts else path.read_text()
    return path.read_text()
