import json
import os

import pyarrow as pa
import pytest

import skewless
from skewless.clock import wall_clock_ms
from skewless.jobs.streaming.topics.sample_topic import to_message
from skewless.online.serving.runtime import Runtime
from tests.support.cli import refusal_of, summary_of
from tests.support.projects import write_project
from tests.support.taps import NOW_MS, archived, command, project, tap, worker
from tests.support.waiting import eventually


def quarantined(folder):
    lines = (folder / "state/quarantine/ingest.jsonl").read_text().splitlines()
    return {int(row["place"].rpartition(":")[2]): row["cause"] for row in map(json.loads, lines)}


def test_every_form_of_message_counts_once_and_a_bad_one_blocks_nothing(tmp_path, kafka):
    plan = project(tmp_path, topic := kafka.topic())
    good = [
        tap(1),
        json.dumps(tap(2), indent=2).encode(),
        [tap(3), tap(4)],
        f"{json.dumps(tap(5))}\n{json.dumps(tap(6))}\n".encode(),
        to_message(pa.Table.from_pylist([tap(7), tap(8)])),
    ]
    bad = {
        b'{"k": ': "not valid JSON",
        b"": "empty",
        None: "no value",
        b"\xff\xff\xff\xff\x08\0\0\0junk": "",
        b"7": "not an object",
        json.dumps(tap("seven")).encode(): "'seven'",
        b'{"k": 1}': "empty value",
        b"[" * 100_000: "Recursion",
        to_message(pa.table({"k": [1]})): "no column 't'",
        to_message(pa.table({"k": [1], "t": pa.array([2**30], pa.date32())})): "",
    }
    kafka.send(topic, [*bad, *good], partition=0)

    first, again = summary_of(*command(tmp_path, kafka)), summary_of(*command(tmp_path, kafka))

    assert archived(plan, tmp_path) == [1, 2, 3, 4, 5, 6, 7, 8]
    assert (first["messages"], first["bad_rows"], again["messages"]) == (15, {"taps": len(bad)}, 0)
    causes = quarantined(tmp_path)
    assert [(cause, causes[n]) for n, cause in enumerate(bad.values()) if cause not in causes[n]] == []


def test_arrow_messages_of_another_kind_are_not_bad_rows(tmp_path, kafka):
    shared = {"kind": "events", "topic": (topic := kafka.topic()), "time": {"column": "t", "unit": "ms"}}
    sources = {
        name: shared | {"where": f'type == "{name}"', "columns": {"type": "string", column: "int64"}}
        for name, column in (("taps", "k"), ("views", "page"))
    }
    write_project(tmp_path, {"sources": sources})
    rows = [
        tap() | {"type": "taps"},
        {"type": "views", "t": NOW_MS, "page": 1},
        {"type": "taps", "t": NOW_MS},
    ]
    kafka.send(topic, [to_message(pa.Table.from_pylist([row])) for row in rows], partition=0)

    summary = summary_of(*command(tmp_path, kafka))

    assert summary["sources"] == {name: {"read": 1, "applied": 1} for name in sources}
    assert summary["bad_rows"] == {"taps": 1}


def test_a_keys_last_message_counts_in_a_table_with_no_time(tmp_path, kafka):
    columns = {"k": "int64", "shop": "int64", "price": "int64"}
    groups = {
        key: {"source": "items", "key": [key], "features": {f"{key}_price": {"column": "price"}}}
        for key in ("k", "shop")
    }
    definitions = {
        "sources": {"items": {"kind": "table", "topic": (topic := kafka.topic()), "columns": columns}},
        "groups": groups,
        "scenes": {
            "s": {"candidate": {"k": "int64", "shop": "int64"}, "features": ["k_price", "shop_price"]}
        },
    }
    definitions["scenes"]["s"]["request"] = {"user": "string"}
    plan = write_project(tmp_path, definitions)
    rows = [dict(zip(columns, row, strict=True)) for row in ((1, 1, 90), (1, 1, 70), (1, 2, 50), (2, 2, 30))]
    kafka.send(topic, [to_message(pa.Table.from_pylist(rows[:1])), [rows[1]], *rows[2:]], partition=0)

    summary_of(*command(tmp_path, kafka))

    with skewless.Online(plan, tmp_path / "state") as online:
        served = online.request("s", {"user": "u"}, {"k": [1, 2], "shop": [1, 2]})
        assert served.to_arrow().to_pydict() == {"k_price": [50, 30], "shop_price": [70, 30]}


def test_a_decoded_value_that_cannot_be_written_down_costs_only_its_message(tmp_path, kafka):
    (tmp_path / "wire.py").write_text(
        f"def decode(data):\n    return {{'k': int(data) or {{(1, 2): 3}}, 't': {NOW_MS}}}\n"
    )
    plan = project(tmp_path, {"name": (topic := kafka.topic()), "decoder": "wire.decode"})
    kafka.send(topic, [b"1", b"2", b"0", b"3", b"4"], partition=0)

    summary_of(*command(tmp_path, kafka))

    assert (archived(plan, tmp_path), list(quarantined(tmp_path))) == ([1, 2, 3, 4], [2])


def test_times_in_the_wrong_unit_get_one_warning(tmp_path, kafka, caplog):
    project(tmp_path, topic := kafka.topic())
    kafka.send(topic, [{"k": 1, "t": NOW_MS // 1000}] * 4)

    summary_of(*command(tmp_path, kafka))

    assert caplog.text.count("falls in 1970") == 1


def test_a_users_decoder(tmp_path, kafka):
    (tmp_path / "wire.py").write_text(
        f"def decode(data):\n    return None if data == b'ping' else {{'k': int(data), 't': {NOW_MS}}}\n"
    )
    plan = project(tmp_path, {"name": (topic := kafka.topic()), "decoder": "wire.decode"})
    kafka.send(topic, [b"5", b"ping", b"five", b"6"], partition=1)

    summary_of(*command(tmp_path, kafka))

    assert archived(plan, tmp_path) == [5, 6]
    assert list(quarantined(tmp_path)) == [2]
    project(tmp_path, {"name": topic, "decoder": "wire.encode"})
    assert "no function 'encode'" in refusal_of(*command(tmp_path, kafka))


def test_a_late_event_counts_and_an_early_one_waits(tmp_path, kafka):
    plan = project(tmp_path, topic := kafka.topic())
    for after_ms in (3_600_000, -1000, -7_200_000):
        kafka.send(topic, [tap(1, after_ms)])
        summary_of(*command(tmp_path, kafka))

    for after_ms, count in ((1_800_000, 2), (3_600_001, 3)):
        with skewless.Online(plan, tmp_path / "state", clock=lambda ms=after_ms: NOW_MS + ms) as online:
            assert online.request("s", {"k": 1}).to_arrow()["n_1d"].to_pylist() == [count]


def test_a_stale_writer_is_fenced_off_and_goes_on_from_the_other(tmp_path, kafka):
    plan = project(tmp_path, topic := kafka.topic())
    with worker(plan, tmp_path, kafka) as stale, worker(plan, tmp_path, kafka) as fresh:
        stale.step()
        kafka.send(topic, [tap(1)])
        eventually(lambda: fresh.step()["messages"])

        assert eventually(stale.step) == {"fenced": 1}
        kafka.send(topic, [tap(2)])
        eventually(lambda: stale.step()["messages"])

    assert archived(plan, tmp_path) == [1, 2]


def test_a_topic_that_appears_later_is_picked_up(tmp_path, kafka):
    plan = project(tmp_path, topic := f"{kafka.topic()}-later")
    with worker(plan, tmp_path, kafka) as ingest:
        ingest.step()
        kafka.send(topic, map(tap, range(8)))
        eventually(lambda: ingest.step() is not None and len(archived(plan, tmp_path)) == 8)

    assert archived(plan, tmp_path) == list(range(8))


def test_lost_offsets_stop_the_job_until_the_loss_is_accepted(tmp_path, kafka):
    plan = project(tmp_path, topic := kafka.topic())
    kafka.send(topic, [tap(1)], partition=0)
    with Runtime(plan, tmp_path / "state", wall_clock_ms) as runtime:
        runtime.ingest_all([], {(topic, 0): (None, 500)})

    message = refusal_of(*command(tmp_path, kafka))

    assert f"topic '{topic}', partition 0" in message and "--accept-loss" in message
    summary_of(*command(tmp_path, kafka, "--accept-loss"))
    assert archived(plan, tmp_path) == [1]


@pytest.mark.skipif("SKEWLESS_TEST_BROKERS" in os.environ, reason="relies on the mock's 5 MB of retention")
def test_messages_that_retention_deleted_unread_stop_the_job(tmp_path, kafka):
    project(tmp_path, topic := kafka.topic())
    kafka.send(topic, [tap(1)], partition=0)
    summary_of(*command(tmp_path, kafka))
    kafka.send(topic, [tap(2) | {"padding": "x" * 500_000}] * 14, partition=0)

    assert "from offset 1 were deleted before they were read" in refusal_of(*command(tmp_path, kafka))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--kafka", "sasl_plain_pasword=hunter2"], "did you mean 'sasl_plain_password'"),
        (["--kafka", "hunter2"], "KEY=VALUE"),
        (["--kafka", "enable.auto.commit=true"], "Skewless's own"),
        (["--kafka", "request_timeout_ms=hunter2"], "whole number"),
        (["--kafka", "ssl_password=env:NO_SUCH_VARIABLE"], "which is not set"),
        (["--kafka", "security_protocol=TLS"], "must be one of PLAINTEXT, SSL"),
        (["--kafka", "sasl_plain_password=hunter2"], "needs a `security_protocol` with SASL"),
        (["--kafka", "security_protocol=sasl_ssl"], "needs a `sasl_mechanism`"),
        (["--kafka", "security_protocol=SSL", "--kafka", "ssl_cafile=/no/such.pem"], "'ssl_cafile'"),
        (["--parallelism", "2"], "need --engine flink"),
        (["--metrics", "x"], "HOST:PORT"),
    ],
)
def test_bad_settings_are_refused_without_showing_them(tmp_path, kafka, arguments, cause):
    project(tmp_path, kafka.topic())

    message = refusal_of(*command(tmp_path, kafka, *arguments))

    assert cause in message and "hunter2" not in message
