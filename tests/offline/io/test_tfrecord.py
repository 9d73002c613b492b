"""Reads the records back with the protobuf library and Google's CRC, by the rules of the manual alone."""

import json
import math
import random
import struct
from itertools import islice

import google_crc32c
import numpy as np
import pyarrow as pa
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

from skewless import InputError
from skewless.offline.io.writers.files import write_table
from tests.support.cli import run
from tests.support.training import project

# The messages of TensorFlow's example.proto and feature.proto.
MESSAGES = """
name: "example.proto" syntax: "proto3"
message_type { name: "BytesList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_BYTES } }
message_type { name: "FloatList" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_FLOAT } }
message_type { name: "Int64List" field { name: "value" number: 1 label: LABEL_REPEATED type: TYPE_INT64 } }
message_type {
  name: "Feature" oneof_decl { name: "kind" }
  field { name: "string" number: 1 type_name: ".BytesList" oneof_index: 0 }
  field { name: "float32" number: 2 type_name: ".FloatList" oneof_index: 0 }
  field { name: "int64" number: 3 type_name: ".Int64List" oneof_index: 0 }
}
message_type {
  name: "Features"
  field { name: "feature" number: 1 label: LABEL_REPEATED type_name: ".Features.FeatureEntry" }
  nested_type {
    name: "FeatureEntry" options { map_entry: true }
    field { name: "key" number: 1 type: TYPE_STRING }
    field { name: "value" number: 2 type_name: ".Feature" }
  }
}
message_type { name: "Example" field { name: "features" number: 1 type_name: ".Features" } }
"""
POOL = descriptor_pool.DescriptorPool()
POOL.Add(text_format.Parse(MESSAGES, descriptor_pb2.FileDescriptorProto()))
Example = message_factory.GetMessageClass(POOL.FindMessageTypeByName("Example"))


def masked_crc(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def examples(path):
    with path.open("rb") as file:
        while length := file.read(8):
            assert file.read(4) == masked_crc(length)
            record = file.read(int.from_bytes(length, "little"))
            assert file.read(4) == masked_crc(record)
            yield Example.FromString(record).features.feature


def parsed(example, spec):
    """As `tf.io.parse_example` does: a feature that is absent has its default, or no values."""
    assert set(example) <= set(spec)
    features = {}
    for name, about in spec.items():
        values = [about["default"]] if "default" in about else []
        if name in example:
            assert example[name].WhichOneof("kind") == about["dtype"]
            values = list(getattr(example[name], about["dtype"]).value)
        assert len(values) == 1 or "default" not in about
        features[name] = [value.decode() if isinstance(value, bytes) else value for value in values]
    return features


def value_of(features, name, type):
    if features[f"{name}/is_null"] == [1]:
        return None
    if not pa.types.is_nested(type):
        return features[name][0]
    if pa.types.is_map(type):
        return list(zip(features[f"{name}/keys"], elements(features, f"{name}/values"), strict=True))
    return elements(features, name)


def elements(features, name):
    if name in features:
        values = features[name]
    else:
        items = iter(elements(features, f"{name}/items"))
        values = [list(islice(items, length)) for length in features[f"{name}/lengths"]]
    return [None if place in features[f"{name}/null_at"] else value for place, value in enumerate(values)]


def read(path, schema):
    spec = json.loads(path.with_name(f"{path.name}.spec.json").read_text())["features"]
    rows = (parsed(example, spec) for example in examples(path))
    return [{field.name: value_of(row, field.name, field.type) for field in schema} for row in rows]


def random_value(rng, type):
    if rng.random() < 0.2:
        return None
    if pa.types.is_map(type):
        return [
            (key, random_value(rng, type.item_type)) for key in sorted(rng.sample("abc", rng.randint(0, 3)))
        ]
    if pa.types.is_list(type):
        return [random_value(rng, type.value_type) for _ in range(rng.choice([0, 1, 3, 40]))]
    choices = {
        "int64": [0, -1, 127, 128, 2**63 - 1, -(2**63)],
        "double": [0.0, -1.5, 2.0**100],
        "bool": [True, False],
        "string": ["", "é", "x" * 200],
    }
    return rng.choice(choices[str(type)])


def test_every_value_reads_back_and_null_stays_apart_from_empty(tmp_path, monkeypatch):
    monkeypatch.setattr("skewless.offline.io.writers.files._RECORDS_AT_ONCE", 64)
    scalars = [pa.int64(), pa.float64(), pa.bool_(), pa.string()]
    types = [*scalars, *map(pa.list_, scalars), pa.map_(pa.string(), pa.int64())]
    types.append(pa.map_(pa.string(), pa.list_(pa.float64())))
    schema, rng = pa.schema({f"é{number}": type for number, type in enumerate(types)}), random.Random(0)
    rows = [{field.name: random_value(rng, field.type) for field in schema} for _ in range(200)]

    write_table(pa.Table.from_pylist(rows, schema), tmp_path / "rows.tfrecord")

    assert read(tmp_path / "rows.tfrecord", schema) == rows


def test_floats_round_as_in_the_dense_matrix_and_times_are_milliseconds(tmp_path):
    table = pa.table({"x": [0.1, 1e300], "at": pa.array([5, -5], pa.timestamp("ms", "UTC"))})

    write_table(table, tmp_path / "rows", "tfrecord")
    write_table(table.slice(0, 0), tmp_path / "none", "tfrecord")

    assert read(tmp_path / "rows", table.schema) == [
        {"x": np.float32(0.1), "at": 5},
        {"x": math.inf, "at": -5},
    ]
    assert read(tmp_path / "none", table.schema) == []


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"a": [1], "a/is_null": [1]}, "both give"), ({"a": [{"b": 1}]}, "'a' is struct.*cannot hold")],
)
def test_what_the_format_cannot_hold_is_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        write_table(pa.table(columns), tmp_path / "rows.tfrecord")

    assert list(tmp_path.iterdir()) == []


def test_samples_come_as_one_file_or_by_day_with_their_spec(tmp_path):
    project(tmp_path / "project")
    command = "samples", tmp_path / "project", "--scene", "feed", "--until", "2024-01-01", "--out"

    run(*command, tmp_path / "samples.tfrecord")
    run(*command, tmp_path / "days", "--format", "tfrecord", "--from", "2023-11-14", "--to", "2023-11-14")

    spec = json.loads((tmp_path / "samples.tfrecord.spec.json").read_text())
    manifest = json.loads((tmp_path / "days/date=2023-11-14/_skewless_manifest.json").read_text())
    parts = [tmp_path / "days/date=2023-11-14" / name for name in manifest["files"]]
    assert manifest["parsing_spec"] == spec
    assert spec["features"]["price"] == {"dtype": "float32", "default": "nan"}
    assert spec["features"]["clicked_ids"] == {"dtype": "int64"}
    assert sum(len(list(examples(part))) for part in parts) == 120
    assert len(list(examples(tmp_path / "samples.tfrecord"))) == 120
