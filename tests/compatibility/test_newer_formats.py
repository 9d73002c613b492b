"""Each stored file is refused with a clear message once it claims a newer format, and is in the manual."""

import gzip
import json
import re
import zlib
from contextlib import closing
from fnmatch import fnmatch
from pathlib import Path

import onnx
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.online.stores.keyspace import MANIFEST_KEY
from skewless.online.stores.rocks import RocksStore
from skewless.pipelines.formats.state_folder import layout
from skewless.pipelines.formats.state_folder.sealed_files import sealed, unsealed
from tests.compatibility.playing import ADS, FEED, PROJECT, STATE
from tests.support.cli import refusal_of
from tests.support.kafka_cluster import Kafka

pytestmark = pytest.mark.usefixtures("stored")

MANUAL = Path(__file__).parents[2] / "docs/reference/formats.md"
NEWER = 9  # As long as the present number, so that no offset moves.


def raised(content: bytes, occurrence: int = 0) -> bytes:
    number = list(re.finditer(rb'"(?:version|format)": ?(1)\b', content))[occurrence]
    return content[: number.start(1)] + b"%d" % NEWER + content[number.end(1) :]


def in_text(path):
    path.write_bytes(raised(path.read_bytes()))


def under_the_seal(path):
    path.write_bytes(sealed(raised(unsealed(path.read_bytes(), "").encode()).decode()))


def in_the_first_frame(path):
    content = path.read_bytes()
    header = content[:4] + NEWER.to_bytes(2, "little") + content[6:16]
    path.write_bytes(header + zlib.crc32(header).to_bytes(4, "little") + content[20:])


def in_the_manifest(path):
    with closing(RocksStore(path)) as store:
        store.write([(MANIFEST_KEY, raised(store.get([MANIFEST_KEY])[0]))])


def in_the_metadata(path, occurrence=0):
    table = pq.read_table(path)
    metadata = {b"skewless": raised(table.schema.metadata[b"skewless"], occurrence)}
    pq.write_table(table.replace_schema_metadata(metadata), path)


def in_the_spec(path):
    in_the_metadata(path, 1)


def in_the_card(path):
    model = onnx.load(path)
    [card] = [entry for entry in model.metadata_props if entry.key == "skewless"]
    card.value = raised(card.value.encode()).decode()
    onnx.save(model, path)


def under_gzip(path):
    path.write_bytes(gzip.compress(raised(gzip.decompress(path.read_bytes()))))


def in_the_cursor(path):
    recorded = json.loads(path.read_text())
    path.write_text(json.dumps(recorded | {"cursor": raised(recorded["cursor"].encode()).decode()}))


def in_yaml(path):
    path.write_text(f"version: {NEWER}\n{path.read_text('utf-8')}", "utf-8")


def command(*arguments):
    return lambda: refusal_of(*arguments)


def call(function):
    def said():
        with pytest.raises(skewless.SkewlessError) as refusal:
            function()
        return str(refusal.value)

    return said


def rank():
    with skewless.Online(skewless.load(PROJECT), STATE) as online:
        online.rank("feed", {"user": "u0"}, ADS)


def resume():
    skewless.Feed("samples.parquet", cursor=json.loads(Path("recorded.json").read_text())["cursor"])


def stream():
    with closing(Kafka()) as kafka:
        return refusal_of("stream", "samples", *FEED, "--out", "streamed", *kafka.arguments)


GC = command("gc", "--state", STATE)
MATERIALIZE = command("materialize", PROJECT, "--state", STATE)
SAMPLES = command("samples", *FEED, "--out", "again.parquet")

FORMATS = [
    ("state/skewless-state.json", in_text, SAMPLES),
    ("state/skewless-state.json", in_text, MATERIALIZE),
    ("state/secret", in_text, MATERIALIZE),
    ("state/releases.json", in_text, MATERIALIZE),
    ("state/forgotten.json", in_text, MATERIALIZE),
    ("state/last-opened", in_text, GC),
    ("state/trimmed.json", in_text, GC),
    ("state/claims/*", in_text, GC),
    ("state/plans/*", in_text, SAMPLES),
    ("state/plans/*", under_the_seal, SAMPLES),
    ("state/archive/*", in_the_first_frame, SAMPLES),
    ("state/archive/*", in_the_first_frame, MATERIALIZE),
    ("state/logs/*/*", in_the_first_frame, SAMPLES),
    ("state/store", in_the_manifest, MATERIALIZE),
    ("state/streams/*/job.json", in_text, stream),
    ("streamed/_skewless-stream.json", in_text, stream),
    ("streamed/*.parquet", in_the_metadata, call(lambda: skewless.Feed("streamed"))),
    ("samples.parquet", in_the_metadata, call(lambda: skewless.Feed("samples.parquet"))),
    ("samples.parquet", in_the_spec, call(lambda: skewless.Feed("samples.parquet"))),
    ("by_request.parquet", in_the_metadata, call(lambda: skewless.Feed("by_request.parquet"))),
    ("days/*/_skewless_manifest.json", in_text, command("samples", *FEED, "--out=days", "--from=2025-03-01")),
    ("project/*.yaml", in_yaml, command("backfill", PROJECT, "--scene=feed", "--rows=days", "--out=x")),
    ("project/fitted/manifest.json", in_text, SAMPLES),
    ("project/model.onnx", in_the_card, call(rank)),
    ("backup.tar.gz", under_gzip, command("restore", "--from", "backup.tar.gz", "--state", "new")),
    ("recorded.json", in_the_cursor, call(resume)),
]
# A file that holds nothing, is the user's own, or is read only under another's version.
COVERED_OTHERWISE = [
    "*.lock",
    "project/*.jsonl",
    "project/fitted/*",
    "state/store/*",
    "state/streams/*",
    "days/*",
]
# Skewless never reads these back. Each has a version for those who do.
WRITTEN_ONLY = ["state/quarantine/*", "state/models/*", "samples.tfrecord*"]


@pytest.mark.parametrize(
    ("pattern", "make_newer", "said"), FORMATS, ids=[f"{row[0]} {row[1].__name__}" for row in FORMATS]
)
def test_a_newer_format_is_refused_and_left_as_it_is(pattern, make_newer, said):
    for path in (paths := list(Path().glob(pattern))):
        make_newer(path)
    contents = {path: path.read_bytes() for path in paths if path.is_file()}

    assert re.search(rf"(format|version|not) {NEWER}\b.*upgrade Skewless", said())
    assert {path: path.read_bytes() for path in contents} == contents


def test_every_stored_file_is_accounted_for():
    patterns = [*(row[0] for row in FORMATS), *COVERED_OTHERWISE, *WRITTEN_ONLY]
    files = (path.as_posix() for path in Path().rglob("*") if path.is_file())

    assert [name for name in files if not any(fnmatch(name, pattern) for pattern in patterns)] == []


def test_the_manual_describes_every_name_in_a_state_folder():
    names = [name for constant, name in vars(layout).items() if constant.isupper() and isinstance(name, str)]
    manual = MANUAL.read_text("utf-8")

    assert [name for name in (*names, *(path.name for path in STATE.iterdir())) if name not in manual] == []
