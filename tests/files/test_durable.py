import json
import sys

from skewless.files.durable import make_folder
from skewless.files.publishing import make_file
from skewless.online.state.quarantine import Quarantine
from skewless.pipelines.intake.values.bad_values import BadRow


def test_what_a_killed_process_may_have_left_unsynced_is_synced(tmp_path, monkeypatch):
    synced = []
    for module in ("durable", "publishing"):
        monkeypatch.setattr(sys.modules[f"skewless.files.{module}"], "sync_folder", synced.append)
    (tmp_path / "left").mkdir()
    (tmp_path / "left" / "file").write_text("first")

    make_folder(tmp_path / "left" / "new")
    make_file(tmp_path / "left" / "file", lambda: "second")

    assert synced == [tmp_path, tmp_path / "left", tmp_path / "left"]
    assert (tmp_path / "left" / "file").read_text() == "first"


def test_half_a_line_in_the_quarantine_does_not_spoil_the_next(tmp_path):
    path, quarantine = tmp_path / "quarantine" / "ingest.jsonl", Quarantine(tmp_path)
    quarantine.add("clicks", [BadRow("row 1", None, "first"), BadRow("row 2", None, "torn")])
    path.write_bytes(path.read_bytes()[:-5])

    quarantine.add("clicks", [BadRow("row 1", None, "next")])

    assert [json.loads(line)["cause"] for line in path.read_text().splitlines()] == ["first", "next"]
