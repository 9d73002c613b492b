"""Bits are flipped and bytes cut in every kind of stored file. The damage is named, or it changes nothing."""

import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

import pyarrow.parquet as pq
import pytest

import skewless
from skewless.errors import SkewlessError
from skewless.offline.io.writers.files import write_table
from skewless.offline.lookup.history import History
from skewless.offline.samples.build import build_samples
from skewless.online.state.folder import StateFolder
from skewless.online.state.log_claims import LogClaim, read_claims, save_claim
from skewless.online.state.releases import Releases, last_opening
from skewless.pipelines.formats.state_folder import layout
from tests.simulation.traffic import DAY_MS, ITEMS, SCENE, START_MS, USERS, Traffic, plans
from tests.support.raw_files import read_raw
from tests.support.timeline import Clock

pytestmark = pytest.mark.slow

LATER_MS = START_MS + DAY_MS


class Stored:
    """A state with a file of every kind, the ways to read it, and what they give while it is sound."""

    def __init__(self, folder: Path) -> None:
        self.sound, self.state, self.plan = folder / "sound", folder / "state", plans()[0]
        self.traffic = Traffic(Random(0), lambda event: None)
        self._serve()
        notes = StateFolder(self.state)
        save_claim(notes, "job", LogClaim(SCENE, START_MS))
        notes.write_notes(layout.FORGOTTEN, {"salt": "", "keys": {"user": {"123": START_MS}}})
        notes.write_notes(layout.TRIMMED, {"0" * 16: {"periods": [], "keys": []}})
        Releases((self.plan.fingerprint,)).write(self.state)
        shutil.copytree(self.state, self.sound, dirs_exist_ok=True, ignore=shutil.ignore_patterns("store"))
        self.right = {read: read() for read in (self.notes, self.samples, self.served)}

    def served(self) -> list:
        with skewless.Online(self.plan, self.state, clock=Clock(LATER_MS)) as online:
            return [online.request(SCENE, {"user": user}, {"item": ITEMS}).to_arrow() for user in USERS]

    def samples(self):
        history = History(self.plan, self.traffic.rows)
        return build_samples(self.plan, SCENE, history, state=self.state, until_ms=LATER_MS).table

    def notes(self) -> list:
        folder = StateFolder(self.state)
        kept = [folder.read_notes(name) for name in (layout.FORGOTTEN, layout.TRIMMED)]
        return [
            *kept,
            folder.secret,
            read_claims(folder),
            Releases.read(self.state),
            last_opening(self.state),
        ]

    def harmed(self, pattern: str, harm: Callable[[bytes, int], bytes], places: int = 5) -> Iterator[Path]:
        """Each time a fresh copy of the state, with the largest such file harmed in one place."""
        sound = max(self.sound.glob(pattern), key=lambda path: path.stat().st_size)
        content = sound.read_bytes()
        for place in range(places):
            shutil.rmtree(self.state)
            shutil.copytree(self.sound, self.state)
            path = self.state / sound.relative_to(self.sound)
            path.write_bytes(harm(content, (len(content) - 1) * place // (places - 1)))
            yield path

    def refusals(self, *reads: Callable) -> list[str]:
        """A read that is not refused must be right."""
        messages = []
        for read in reads or self.right:
            try:
                assert read() == self.right[read]
            except SkewlessError as error:
                messages.append(str(error))
        return messages

    def _serve(self) -> None:
        for is_last in (False, True):
            with skewless.Online(self.plan, self.state, clock=lambda: self.traffic.now_ms) as online:
                for _ in range(15):
                    self._step(online, f"r{len(self.traffic.rows['shows'])}")
                if is_last:  # While it is open, the store has a write-ahead log as well as a table file.
                    shutil.copytree(self.state / layout.STORE, self.sound / layout.STORE)

    def _step(self, online: skewless.Online, request_id: str) -> None:
        self.traffic.advance()
        for source in self.traffic.rows:
            online.ingest(source, self.traffic.deliver(source))
        online.won(served := online.request(SCENE, {"user": "u"}, {"item": [1]}, request_id=request_id))
        self.traffic.show(request_id, "u", 1, served.request_time_ms)


def flipped(content: bytes, at: int) -> bytes:
    return content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]


def cut(content: bytes, at: int) -> bytes:
    return content[:at]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return Stored(tmp_path_factory.mktemp("damage"))


SEALED = ["plans/*", "claims/*", "secret", "last-opened", "releases.json", "forgotten.json", "trimmed.json"]


@pytest.mark.parametrize(
    ("pattern", "harm"),
    [
        *((pattern, harm) for pattern in SEALED for harm in (flipped, cut)),
        ("archive/*", flipped),
        ("logs/*/*", flipped),
        (layout.MARKER, flipped),
    ],
)
def test_the_damaged_file_is_named(stored, pattern, harm):
    for path in stored.harmed(pattern, harm, places=3):
        refusals = stored.refusals()
        assert refusals and all(str(path) in refusal for refusal in refusals)


@pytest.mark.parametrize("harm", [flipped, cut])
@pytest.mark.parametrize("pattern", ["*.sst", "*.log", "MANIFEST-*", "CURRENT", "OPTIONS-*", "*.json"])
def test_a_damaged_store_is_named_or_mended_and_can_be_rebuilt(stored, pattern, harm):
    refusals = []
    for path in stored.harmed(f"{layout.STORE}/{pattern}", harm):
        if refused := stored.refusals(stored.served):
            refusals += refused
            shutil.rmtree(path.parent)
            assert stored.refusals(stored.served) == []

    assert all(str(stored.state / layout.STORE) in refusal for refusal in refusals)
    assert any("skewless rebuild" in refusal for refusal in refusals) or pattern != "*.sst"


@pytest.mark.parametrize("harm", [flipped, cut])
def test_the_hint_of_the_last_commit_is_not_believed(stored, harm):
    for _ in stored.harmed(layout.COMMIT_LOCK, harm, places=2):
        assert stored.refusals() == []


def test_a_cut_archive_serves_nothing_and_verifies_no_wrong_sample(stored):
    right = stored.right[stored.samples].to_pylist()
    for path in stored.harmed("archive/*", cut):
        assert all(sample in right for sample in stored.samples().to_pylist() if sample["verified"])
        [refusal] = stored.refusals(stored.served)
        assert str(path.parent) in refusal


def test_a_cut_log_loses_samples_and_changes_none(stored):
    right = stored.right[stored.samples].to_pylist()
    kept = [stored.samples().to_pylist() for _ in stored.harmed("logs/*/*", cut)]
    assert all(sample in right for samples in kept for sample in samples)
    assert len(kept[0]) < len(right)


@pytest.mark.parametrize("harm", [flipped, cut])
def test_damaged_samples_are_named(stored, tmp_path, harm):
    path = tmp_path / "samples.parquet"
    write_table(stored.right[stored.samples], path)
    sound, group = path.read_bytes(), pq.read_metadata(path).row_group(0)
    for column in map(group.column, range(group.num_columns)):
        start = column.dictionary_page_offset or column.data_page_offset
        path.write_bytes(
            harm(sound, start + column.total_compressed_size - 1)
        )  # Within the last page's values.
        with pytest.raises(SkewlessError, match=r"samples\.parquet"):
            read_raw(path)
        if column.path_in_schema in stored.plan.scene(SCENE).features:
            with pytest.raises(SkewlessError, match=r"samples\.parquet"):
                list(skewless.Feed(path))
