"""A field that no row has is refused alike in a file, in a live batch and in a stream's message."""

import json
import random
from itertools import pairwise
from types import SimpleNamespace

import pyarrow as pa
import pytest

from skewless.errors import InputError
from skewless.jobs.streaming.topics.messages import Decoded, MessageDecoder
from skewless.offline.lookup.history import History
from skewless.online.serving.arguments import source_intake
from skewless.pipelines.intake.source_intake import source_rows
from skewless.pipelines.specs.source_rows import SourceRows
from tests.support.projects import write_project
from tests.support.sources import columns_of, read_source

NOW_MS = 1_700_000_000_000
SOURCE = {
    "kind": "table",
    "topic": "items",
    "time": {"column": "t", "unit": "ms"},
    "where": 'kind == "item"',
    "deleted": "gone",
    "columns": {
        "id": "int64",
        "price": "float64",
        "page": {"type": "string", "from": "ctx.page"},
        "title": {"type": "string", "from": "fields.title"},
        "note": {"type": "string", "optional": True},
    },
}
DELETE = {"kind": "item", "t": NOW_MS, "id": 1, "gone": True}
ITEM = DELETE | {
    "gone": False,
    "price": 2.5,
    "ctx": {"page": "p"},
    "fields": [{"name": "title", "value": "Up"}],
}


def renamed(row, old, new=None):
    return {new if name == old else name: value for name, value in row.items() if name != old or new}


ACCEPTED = {
    "whole": [ITEM],
    "null": [ITEM | {"price": None, "ctx": {"page": None}}],
    "null parent": [ITEM | {"ctx": None, "fields": []}],
    "one row lacks it": [renamed(ITEM, "price"), ITEM | {"price": None}],
    "another kind of row": [{"kind": "user", "name": "ann"}],
    "a delete with only its key": [DELETE],
    "a delete and an item": [DELETE, ITEM],
}
REFUSED = {
    "renamed": ([renamed(ITEM, "price", "amount")] * 2, "'price'.*did you mean 'amount'"),
    "among others": ([renamed(ITEM, "price", "amount") | {"tax": 1}], "'price'.*one of 'amount', 'tax'"),
    "misspelt": ([renamed(ITEM, "price", "prise") | {"tax": 1}], "'price'.*did you mean 'prise'"),
    "dropped": ([renamed(ITEM, "price")], "'price'.*`optional: true`"),
    "moved": ([renamed(ITEM, "price") | {"ctx": {"page": "p", "price": None}}], "'price'"),
    "named in text": ([renamed(ITEM, "price") | {"note": '{"price": null}'}], "'price'"),
    "nested": ([ITEM | {"ctx": {"screen": "p"}, "page": None}], r"'ctx\.page'.*did you mean 'ctx\.screen'"),
    "parent": ([renamed(ITEM, "ctx", "context")], r"'ctx\.page'.*did you mean 'context'"),
    "where": ([renamed(ITEM, "kind", "type")], "'kind'"),
    "time": ([renamed(ITEM, "t", "ts")], "'t'.*did you mean 'ts'"),
    "a delete's key": ([renamed(DELETE, "id", "sku")], "'id'.*did you mean 'sku'"),
    "beside a delete": ([renamed(ITEM, "price", "amount"), DELETE], "'price'"),
}


@pytest.fixture
def plan(tmp_path):
    groups = {"g": {"source": "src", "key": ["id"], "features": {"f": {"column": "price"}}}}
    return write_project(tmp_path, {"sources": {"src": SOURCE}, "groups": groups})


def as_table(rows):
    return pa.Table.from_struct_array(pa.array(rows))


def arrow_message(rows):
    table, sink = as_table(rows), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def json_message(rows):
    return json.dumps(rows[0] if len(rows) == 1 else rows).encode()


def streamed(plan, *polls):
    """The good rows and the bad ones, from lists of messages that are read together."""
    leaf, decoded, offsets = plan.source("src"), Decoded(), iter(range(10**6))
    messages = MessageDecoder(plan, None, [leaf])
    for values in polls:
        records = [SimpleNamespace(value=value, offset=next(offsets)) for value in values]
        messages.decode("items", "items[0]", records, decoded)
    return SourceRows.concat(leaf, decoded.rows["src"]), decoded.bad["src"]


@pytest.fixture(params=["file", "dicts", "table", "json message", "arrow message"])
def read(request, plan, tmp_path):
    def read(rows):
        if request.param == "file":
            (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
            return History(plan, {"src": tmp_path / "a.jsonl"}).read(plan.source("src"))
        if request.param in ("dicts", "table"):
            given = rows if request.param == "dicts" else as_table(rows)
            return source_intake(plan, "src", given)[1].rows
        good, bad = streamed(plan, [(json_message if "json" in request.param else arrow_message)(rows)])
        if bad:
            raise InputError(str(bad[0]))
        return good

    return read


@pytest.mark.parametrize("rows", ACCEPTED.values(), ids=ACCEPTED)
def test_what_is_null_or_not_needed_is_accepted(read, rows):
    assert columns_of(read(rows))["price"] == [row.get("price") for row in rows if row["kind"] == "item"]


@pytest.mark.parametrize(("rows", "message"), REFUSED.values(), ids=REFUSED)
def test_a_field_that_no_row_has_is_refused(read, rows, message):
    with pytest.raises(InputError, match=f"no column {message}"):
        read(rows)


def test_a_live_row_may_leave_out_the_flag_that_would_delete_it(plan):
    upsert = renamed(ITEM, "gone")

    assert source_rows(plan.source("src"), [upsert]).rows.deleted.tolist() == [False]
    assert streamed(plan, [json_message([upsert])])[0].deleted.tolist() == [False]
    with pytest.raises(InputError, match=r"no column 'gone'.*did you mean 'Gone'"):
        source_rows(plan.source("src"), [renamed(ITEM, "gone", "Gone")])


def test_a_live_row_may_lack_a_named_pair_unless_it_seems_misspelt(plan):
    other, misspelt = (ITEM | {"fields": [{"name": name, "value": "Up"}]} for name in ("year", "titel"))

    assert columns_of(source_rows(plan.source("src"), [other]).rows)["title"] == [None]
    assert (
        columns_of(streamed(plan, [json_message([other]), arrow_message([other])])[0])["title"] == [None] * 2
    )
    with pytest.raises(InputError, match=r"no column 'fields\.title'.*did you mean 'fields\.titel'"):
        source_rows(plan.source("src"), [misspelt])


def test_an_optional_column_that_seems_misspelt_gets_a_warning(plan):
    assert source_rows(plan.source("src"), [ITEM | {"other": 1}]).warnings == ()
    assert source_rows(plan.source("src"), [ITEM | {"ntoe": "n"}]).warnings == (
        "source 'src': no row has 'note', so it is null; is 'ntoe' a misspelling?",
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_stream_gives_the_same_rows_however_its_messages_are_batched(plan, seed):
    rng = random.Random(seed)
    batches = [*ACCEPTED.values(), [renamed(ITEM, "price", "amount")]]
    texts = [[ITEM | {"price": text}] for text in ("1.500", "2,5", "1,500")] + [
        [ITEM | {"t": NOW_MS // 1000}]
    ]
    messages = [encode(rows) for rows in batches + texts for encode in (json_message, arrow_message)]
    messages = rng.choices([*messages, b"{broken"], k=120)
    cuts = [0, *sorted(rng.sample(range(len(messages)), 12)), len(messages)]

    def outcome(polls):
        good, bad = streamed(plan, *polls)
        cells = zip(map(good.locate, range(len(good))), *columns_of(good).values(), strict=True)
        return sorted(map(repr, cells)), sorted(map(str, bad))

    alone = outcome([message] for message in messages)
    assert all(alone)
    assert outcome([messages]) == alone
    assert outcome(messages[start:end] for start, end in pairwise(cuts) if end > start) == alone


def test_a_message_may_leave_out_a_field_that_others_of_its_batch_have(plan):
    whole, sparse = (
        json_message([ITEM | {"unread": 1}]),
        json_message([renamed(ITEM, "price") | {"unread": 1}]),
    )

    good, bad = streamed(plan, [whole, sparse], [sparse, sparse])

    assert columns_of(good)["price"] == [ITEM["price"], None]
    assert [row.place for row in bad] == ["items[0]:2", "items[0]:3"]


def test_the_declared_decimal_mark_reaches_messages_and_live_batches(tmp_path):
    plan = write_project(tmp_path, {"sources": {"src": SOURCE | {"decimal": ","}}})
    rows = [ITEM | {"price": text} for text in ("1,500", "1.500")]

    good, _ = streamed(plan, [json_message(rows[:1]), arrow_message(rows[1:])])

    assert columns_of(good)["price"] == [1.5, 1500]
    assert columns_of(source_intake(plan, "src", rows)[1].rows)["price"] == [1.5, 1500]


def test_a_message_that_is_set_aside_is_kept_whole_and_logged(plan, caplog):
    row = renamed(ITEM, "price", "amount")

    good, bad = streamed(plan, [json_message([ITEM]), json_message([row])], [json_message([row])])

    assert (len(good), [(one.place, one.row) for one in bad]) == (
        1,
        [("items[0]:1", row), ("items[0]:2", row)],
    )
    assert caplog.text.count("no column 'price' in the message; did you mean 'amount'?") == 1


def test_a_file_that_renamed_a_column_is_refused_and_one_from_before_the_column_is_not(tmp_path):
    (tmp_path / "1.csv").write_text("id,unread\n1,x\n")
    (tmp_path / "2.csv").write_text("id,price,unread\n2,5,x\n")
    source = {"path": "*.csv", "columns": {"id": "int64", "price": "int64"}}
    assert columns_of(read_source(tmp_path, **source))["price"] == [None, 5]
    (tmp_path / "3.csv").write_text("id,amount,unread\n3,7,x\n")

    with pytest.raises(InputError, match=r"no column 'price' in .*3\.csv; did you mean 'amount'"):
        read_source(tmp_path, **source)
    source["columns"]["price"] = {"type": "int64", "expr": "coalesce(price, amount)"}
    assert columns_of(read_source(tmp_path, **source))["price"] == [None, 5, 7]
