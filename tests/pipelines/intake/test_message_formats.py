"""Messages are decoded as files are, and one that is not text is not blamed on its encoding."""

import json
from types import SimpleNamespace

import pytest

from skewless.jobs.streaming.topics.messages import Decoded, MessageDecoder
from skewless.pipelines.specs.source_rows import SourceRows
from tests.support.sources import columns_of, source_plan

TEXT = json.dumps({"name": "café"}, ensure_ascii=False)


def decode(folder, *values):
    plan, decoded = source_plan(folder, topic="names", columns={"name": "string"}), Decoded()
    records = [SimpleNamespace(value=value, offset=offset) for offset, value in enumerate(values)]
    MessageDecoder(plan, folder, [plan.source("src")]).decode("names", "names[0]", records, decoded)
    rows = SourceRows.concat(plan.source("src"), decoded.rows["src"])
    return columns_of(rows)["name"], list(map(str, decoded.bad["src"]))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_message_may_be_in_any_encoding_that_a_file_may(tmp_path, encoding):
    assert decode(tmp_path, TEXT.encode(encoding), TEXT.encode()) == (["café", "café"], [])


@pytest.mark.parametrize(
    "avro",
    [
        pytest.param(b"\x00\x00\x00\x00\x07\x0acaf\xc3\xa9\x80\xe4\x9f", id="schema registry"),
        pytest.param(b"\xc3\x01" + bytes(range(8)) + b"\x0acaf\xc3\xa9", id="single object"),
        pytest.param(b"Obj\x01\x04\x14avro.codec\x08null", id="container"),
        pytest.param(b"\x0acaf\xc3\xa9\x80\xe4\x9f", id="bare"),
    ],
)
def test_an_avro_message_is_said_to_need_a_decoder(tmp_path, avro):
    names, (bad,) = decode(tmp_path, avro, TEXT.encode())
    assert names == ["café"] and bad.startswith("names[0]:0: ")
    assert "for Avro, Protobuf or another format, give the topic a `decoder`" in bad and "UTF" not in bad


@pytest.mark.parametrize("end", ["", "\n"])
def test_json_that_is_not_utf8_costs_only_its_message(tmp_path, end):
    found = decode(tmp_path, (TEXT + end).encode("cp1252"), TEXT.encode())
    assert found == (["café"], ["names[0]:0: is not UTF-8"])
