import io
import itertools
import json
import shutil
import subprocess
import tarfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from threading import Event

import pytest

import skewless
from skewless.clock import wall_clock_ms
from skewless.offline.lookup.state_reader import StateReader
from skewless.online.lifecycle.store_binding import open_store
from skewless.online.serving.runtime import Runtime
from skewless.online.state.folder import StateFolder
from skewless.online.stores.keyspace import HEAD_KEY, MANIFEST_KEY
from skewless.pipelines.formats.state_folder import layout
from tests.support.cli import refusal_of, run, summary_of
from tests.support.driver import values
from tests.support.starter_state import facts_of, probed
from tests.support.waiting import eventually

BACKUP = ("backup", "--state", "state", "--out", "backup.tar")
RESTORE = ("restore", "--from", "backup.tar", "--state", "restored")


def opened(state, store=None, **options):
    return skewless.Online(skewless.load("."), state, store=store, **options)


def flag(store):
    return () if store is None else ("--store", store)


def check(state, scene="probe", status=0):
    return summary_of("check", ".", "--scene", scene, "--state", state, "--out", "report", status=status)


def serve_all(online):
    for user in range(4):
        online.won(online.request("probe", {"user_id": f"u{user}"}, {"item_id": [*range(1, 9)]}))


def click(number, time_ms):
    row = {"request_id": f"live{number}", "user_id": f"u{number % 4}", "item_id": 1 + number % 8}
    return row | {"dwell_s": number + 0.5, "ts": time_ms}


def add_to_file(clicks):
    with open("data/clicks.csv", "a") as file:
        file.writelines(",".join(map(str, row.values())) + "\n" for row in clicks)


def flip_a_byte(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def cut_the_archive():
    segment = max(Path("state/archive").iterdir())
    segment.write_bytes(segment.read_bytes()[:-100])


def remove_the_archive():
    shutil.rmtree("state/archive")


LOSSES = [cut_the_archive, remove_the_archive]


def repack(change):
    """`change` is given the backup's files by name."""
    with tarfile.open("backup.tar") as tar:
        files = {info.name: tar.extractfile(info).read() for info in tar}
    change(files)
    with tarfile.open("backup.tar", "w") as tar:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def test_a_backup_taken_beside_ingest_and_serving_restores_to_a_state_that_checks(store):
    stop, sent, now = Event(), [], [wall_clock_ms()]

    def work(online):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            now[0] += 1000
            row = click(number, datetime.fromtimestamp(now[0] // 1000, UTC).isoformat())
            online.ingest("clicks", [row])
            sent.append(row)
            now[0] += 1000
            serve_all(online)
            online.flush()

    with opened("state", store, clock=lambda: now[0]) as live, ThreadPoolExecutor() as pool:
        working = pool.submit(work, live)
        try:
            eventually(lambda: len(sent) > 3 or working.done())
            acknowledged = len(sent)
            taken = summary_of(*BACKUP)
            later = len(sent) + 3
            eventually(lambda: len(sent) > later or working.done())
        finally:
            stop.set()
        working.result()

        # The state that was backed up is still open, on the same Redis.
        answers, restored = probed(live), summary_of(*RESTORE, *flag(store))
        assert probed(live) == answers

    clicks = StateReader("restored").archived(skewless.load(".").source("clicks"))
    kept = len(clicks) - len(Path("data/clicks.csv").read_text().splitlines()[1:])
    assert acknowledged <= kept < len(sent) and clicks.commit.max() == restored["commits"] == taken["commits"]
    add_to_file(sent[:kept])
    logged = check("restored")["rows"]
    with opened("restored", store, clock=lambda: now[0]) as online:
        serve_all(online)
    assert check("restored")["rows"] == logged + 32 >= 32 * acknowledged
    samples = summary_of("samples", ".", "--scene", "feed", "--state", "restored", "--out", "s.parquet")
    assert samples["verified"] == samples["samples"] > 0


@pytest.mark.parametrize("store", ["redis"], indirect=True)
def test_a_backup_moves_a_state_between_kinds_of_store(store):
    with opened("state", store) as online:
        answers = probed(online)
    run(*BACKUP)
    run(*RESTORE)

    assert facts_of(Path("restored"))["answers"] == answers
    run("gc", "--state", "restored", "--dry-run")


def test_a_restored_state_has_the_plans_offsets_and_quarantine_and_a_secret_of_its_own():
    old = skewless.load(".")
    Path("more.yaml").write_text("scenes: {more: {candidate: {item_id: int64}, features: [item_price]}}")
    run("apply", ".", "--state", "state")
    (bad_rows := Path("state", layout.QUARANTINE)).parent.mkdir()
    bad_rows.write_text('{"version": 1}\n')
    with Runtime(skewless.load("."), Path("state"), wall_clock_ms) as runtime:
        runtime.ingest_all([], {("clicks", 0): (None, 7)})
    run(*BACKUP)
    run(*RESTORE)

    assert facts_of(Path("restored")) == facts_of(Path("state"))
    assert Path("restored", layout.QUARANTINE).read_text() == bad_rows.read_text()
    assert StateFolder("restored").secret != StateFolder("state").secret
    with Runtime(skewless.load("."), Path("restored"), wall_clock_ms) as runtime:
        assert runtime.offsets() == {("clicks", 0): 7}
    assert summary_of("rollback", "--state", "restored")["plan"] == old.fingerprint


@pytest.mark.parametrize(
    "told", [(), ("--forgotten-from", "moved"), ("--forgotten-from", "moved/forgotten.json")]
)
def test_keys_that_were_forgotten_before_the_backup_or_after_it_stay_so(told):
    (bad_rows := Path("state", layout.QUARANTINE)).parent.mkdir()
    bad_rows.write_text('{"row": {"user_id": "u2"}}\n')
    run("forget", "--state", "state", "--key", "user_id=u1")
    run(*BACKUP)
    run("forget", "--state", "state", "--key", "user_id=u2")
    if told:
        Path("state").rename("moved")
    assert "was not restored" in run(*RESTORE, *told).stderr
    run("materialize", ".", "--state", "restored")

    logged = {
        user
        for logs in StateReader("restored").logs("feed")
        for user in values(logs.requests.columns["user_id"])
    }
    clicks_by_user = [answer["user_clicks_all"][0] for answer in facts_of(Path("restored"))["answers"]]
    in_file = [Path("data/clicks.csv").read_text().count(f",u{user},") for user in range(4)]
    assert in_file[1] and in_file[2] and clicks_by_user == [in_file[0], 0, 0, in_file[3]]
    assert logged == {"u3", "u4"}
    assert not Path("restored", layout.QUARANTINE).exists()


def test_a_restore_does_not_trust_an_original_that_a_restored_state_has_replaced():
    run(*BACKUP)
    run("restore", "--from", "backup.tar", "--state", "second")
    run("forget", "--state", "second", "--key", "user_id=u1")

    assert "has forgotten keys since" in refusal_of(*RESTORE)
    run(*RESTORE, "--forgotten-from", "second")
    assert facts_of(Path("restored"))["answers"][1]["user_clicks_all"][0] == 0


def test_a_restore_that_cannot_know_what_was_forgotten_asks():
    run("forget", "--state", "state", "--key", "user_id=u1")
    shutil.copy("state/forgotten.json", "stale.json")
    run("forget", "--state", "state", "--key", "user_id=u2")
    run(*BACKUP)
    shutil.rmtree("state")
    opened("state").close()  # Another state in its place.

    assert "--nothing-forgotten" in refusal_of(*RESTORE)
    assert "is not the state that was backed up" in refusal_of(*RESTORE, "--forgotten-from", "state")
    assert "as new as the backup" in refusal_of(*RESTORE, "--forgotten-from", "stale.json")
    assert not Path("restored").exists()
    run(*RESTORE, "--nothing-forgotten")


def test_a_backup_is_a_private_tar_that_common_tools_can_verify_and_may_be_gzipped():
    run(*BACKUP)
    Path("files").mkdir()
    subprocess.run("tar xf ../backup.tar", shell=True, cwd="files", check=True)
    tool = "sha256sum" if shutil.which("sha256sum") else "shasum -a 256"
    subprocess.run(f"{tool} -c SHA256SUMS", shell=True, cwd="files", check=True)

    assert Path("backup.tar").stat().st_mode & 0o007 == 0
    assert not Path("files", layout.SECRET).exists()
    subprocess.run(["gzip", "backup.tar"], check=True)
    run("restore", "--from", "backup.tar.gz", "--state", "restored")
    assert facts_of(Path("restored")) == facts_of(Path("state"))


@pytest.mark.parametrize("name", ["backup.tar.gz", "backup.tgz"])
def test_a_backup_is_gzipped_if_its_name_says_so(name):
    run(*BACKUP[:-1], name)
    subprocess.run(["gzip", "--test", name], check=True)
    run("restore", "--from", name, "--state", "restored")

    assert facts_of(Path("restored")) == facts_of(Path("state"))


@pytest.mark.parametrize("taken", ["state", "data"])
def test_a_restore_overwrites_nothing(taken):
    run(*BACKUP)
    before = {path: path.read_bytes() for path in Path(taken).rglob("*") if path.is_file()}

    assert "needs a new or empty state folder" in refusal_of(*RESTORE[:-1], taken)
    assert {path: path.read_bytes() for path in Path(taken).rglob("*") if path.is_file()} == before


def _with_header(**fields):
    return lambda: repack(lambda files: files.update({"skewless-backup.json": json.dumps(fields).encode()}))


def _cut_at(size):
    return lambda: Path("backup.tar").write_bytes(Path("backup.tar").read_bytes()[:size])


SPOILED = {
    "a flipped bit": (lambda: flip_a_byte(Path("backup.tar"), 1600), ".log fails its checksum"),
    "cut in a file": (_cut_at(3000), "is damaged"),
    "empty": (_cut_at(0), "is damaged, or is not a Skewless backup"),
    "cut in a gzip header": (lambda: Path("backup.tar").write_bytes(b"\x1f\x8b\x08"), "is damaged"),
    "no checksums": (lambda: repack(lambda files: files.pop("SHA256SUMS")), "ends before its SHA256SUMS"),
    "a file lost": (lambda: repack(lambda files: files.pop("last-opened")), "it lacks last-opened"),
    "another tar": (lambda: repack(lambda files: files.pop("skewless-backup.json")), "not a Skewless backup"),
    "a bad header": (_with_header(version=1), "skewless-backup.json cannot be read"),
    "a newer format": (_with_header(version=2), "format version 2, and this release reads up to 1; upgrade"),
    "a path outside": (
        lambda: repack(lambda files: files.update({"../x": b"", "SHA256SUMS": files.pop("SHA256SUMS")})),
        "'../x' is no file of a state",
    ),
    "missing": (lambda: Path("backup.tar").unlink(), "No such file"),
}


@pytest.mark.parametrize("name", SPOILED)
def test_a_spoiled_backup_is_named_and_nothing_is_restored(name):
    spoil, message = SPOILED[name]
    run(*BACKUP)
    spoil()

    said = refusal_of(*RESTORE)

    assert "backup.tar" in said and message in said
    assert not Path("restored").exists()


@pytest.mark.parametrize("pattern", ["archive/*", "logs/*/*", "plans/*", "models/*"])
def test_a_damaged_state_does_not_replace_a_good_backup(pattern):
    Path("state", layout.MODELS).mkdir()
    Path("state", layout.model_file(layout.model_id_of(model := bytes(200)))).write_bytes(model)
    run(*BACKUP)
    good, damaged = Path("backup.tar").read_bytes(), next(Path("state").glob(pattern))
    flip_a_byte(damaged, 100)

    assert damaged.name in refusal_of(*BACKUP)
    assert Path("backup.tar").read_bytes() == good


@pytest.mark.parametrize("lose", LOSSES)
def test_an_archive_that_is_behind_its_store_does_not_replace_a_good_backup(lose):
    run(*BACKUP)
    good = Path("backup.tar").read_bytes()
    lose()

    assert "but the store holds commit" in refusal_of(*BACKUP)
    assert Path("backup.tar").read_bytes() == good


def test_a_backup_needs_a_state_and_a_place_outside_it():
    assert "is not a state folder" in refusal_of("backup", "--state", "nowhere", "--out", "backup.tar")
    assert "is inside the state" in refusal_of(*BACKUP[:-1], "state/backup.tar")
    assert not Path("nowhere").exists()


def test_a_restore_into_a_redis_that_refuses_leaves_nothing(redis):
    run(*BACKUP)

    assert "failed" in refusal_of(*RESTORE, "--store", redis.url.replace("hunter2", "wrong"))
    assert not Path("restored").exists()


def test_a_rebuild_mends_a_store_that_check_finds_wrong(store):
    with opened("state", store) as online:
        answers = probed(online)
    spoiled = open_store(StateFolder("state"), store)
    for keys in list(spoiled.scan(b"\x01")):
        spoiled.write(((key, b"") for key in keys), {})
    spoiled.close()
    with opened("state", store) as online:
        serve_all(online)
    assert check("state", status=1)["mismatched_rows"] > 0
    shutil.rmtree(Path("state", layout.scene_folder("probe")))

    assert summary_of("rebuild", "--state", "state", *flag(store))["commits"] > 0

    with opened("state", store) as online:
        serve_all(online)
        assert probed(online) == answers
    assert check("state")["rows"] == 32


def test_a_rebuild_replaces_a_store_that_cannot_be_opened_and_works_after_gc():
    run("gc", "--state", "state")
    facts = facts_of(Path("state"))
    Path("state/store/CURRENT").write_text("nonsense")

    run("rebuild", "--state", "state")

    assert facts_of(Path("state")) == facts


def test_a_rebuild_keeps_a_store_that_is_in_use_or_that_the_archive_cannot_give(store):
    with opened("state", store) as online:
        answers = probed(online)
        assert "stop it, and try again" in refusal_of("rebuild", "--state", "state", *flag(store))
    run("gc", "--state", "state", *flag(store))
    flip_a_byte(segment := min(Path("state/archive").iterdir()), 100)

    assert f"{segment.name} is damaged" in refusal_of("rebuild", "--state", "state", *flag(store))
    with opened("state", store) as online:
        assert probed(online) == answers


@pytest.mark.parametrize("lose", LOSSES)
def test_a_rebuild_keeps_a_store_that_is_ahead_of_the_archive_until_it_is_deleted(store, lose):
    opened("state", store).close()
    lose()
    rebuild = ("rebuild", "--state", "state", *flag(store))

    assert "but the store holds commit" in refusal_of(*rebuild)
    assert "or delete the store" in refusal_of(*rebuild)

    if store is None:
        shutil.rmtree("state/store")
    else:
        with closing(open_store(StateFolder("state"), store)) as remote:
            remote.clear()
    run(*rebuild)


@pytest.mark.parametrize("key", [HEAD_KEY, MANIFEST_KEY])
def test_a_rebuild_mends_a_store_whose_own_records_make_no_sense(store, key):
    with opened("state", store) as online:
        answers = probed(online)
    with closing(open_store(StateFolder("state"), store)) as spoiled:
        spoiled.write([(key, b"?")], {})

    run("rebuild", "--state", "state", *flag(store))

    with opened("state", store) as online:
        assert probed(online) == answers


def test_a_rebuild_leaves_a_linked_store_on_its_own_disk():
    facts = facts_of(Path("state"))
    Path("state/store").symlink_to(Path("state/store").rename("fast").absolute())
    assert "empty it yourself" in refusal_of("rebuild", "--state", "state")
    shutil.rmtree("fast")
    Path("fast").mkdir()

    run("rebuild", "--state", "state")

    assert Path("fast/CURRENT").exists() and facts_of(Path("state")) == facts
