"""Drafts from logs that are laid out as the well-known public ones are. The rows are made up."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skewless.feature_defs.parsing.schema.database_keys import DATABASE_KEYS
from skewless.feature_defs.parsing.schema.keys import FILE_SETTINGS
from skewless.jobs.cli.commands.init import init
from tests.support.cli import refusal_of, run, summary_of

DAY = 86_400
START = 1_573_776_000  # 15 November 2019.


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(name, *rows, delimiter=","):
    Path(name).write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows))
    return name


def drafted(log, *options, warned=None):
    """Returns the guessed time, request, user, item and label, and the samples of the unedited draft."""
    summary = summary_of("init", "project", "--from", log, *options)
    assert [warned in warning for warning in summary["warnings"]] == ([True] if warned else [])
    run("samples", "project", "--scene", "main", "--until", "2100-01-01", "--out", "samples.parquet")
    return list(summary["guesses"].values()), pq.read_table("samples.parquet").to_pydict()


def test_names_that_carry_their_types_as_in_recbole():
    header = ["user_id:token", "item_id:token", "rating:float", "timestamp:float", "seen:token_seq"]
    rows = [[1, 7, 4, f"{START}.0", "3", "0.5 1"], [2, 7, 2, f"{START + DAY}.0", "3 9", "2"]]

    guesses, samples = drafted(lines("a.inter", [*header, "w:float_seq"], *rows, delimiter="\t"))

    assert guesses == ["timestamp:float", None, "user_id:token", "item_id:token", "rating:float"]
    assert (samples["rating"], samples["item_rating_365d"]) == ([4, 2], [None, 4])
    assert (samples["seen"], samples["w"]) == ([[3], [3, 9]], [[0.5, 1], [2]])


def test_reviews_as_amazons():
    review = {"asin": "0528881469", "helpful": [0, 1], "reviewTime": "11 15, 2019", "reviewText": "2 of 3"}
    first = {"reviewerName": "Al", "reviewerID": "A1", "overall": 5.0, "unixReviewTime": START}
    second = {"reviewerID": "A2", "overall": 1.0, "unixReviewTime": START + DAY, "style": {"Size:": "L"}}
    Path("a.json").write_text("".join(json.dumps(review | one) + "\n" for one in (first, second)))

    guesses, samples = drafted("a.json")

    assert guesses == ["unixReviewTime", None, "reviewerID", "asin", "overall"]
    assert (samples["asin"], samples["item_rating_365d"]) == (["0528881469"] * 2, [None, 5])


def test_lists_of_shown_and_clicked_items_as_in_eb_nerd(monkeypatch):
    columns = {
        "impression_id": pa.array([10, 11], pa.uint32()),
        "article_id": pa.array([None, 5], pa.int32()),
        "impression_time": pa.array([START, START + DAY], pa.timestamp("s")),
        "read_time": pa.array([3, 4], pa.float32()),
        "device_type": pa.array([1, 2], pa.int8()),
        "article_ids_inview": [[1, 2, 3], [2, 1]],
        "article_ids_clicked": [[2], None],
        "user_id": [8, 9],
        "session_id": [1, 2],
    }
    pq.write_table(pa.table(columns), "behaviors.parquet")

    guesses, samples = drafted("behaviors.parquet")

    assert guesses == [
        "impression_time",
        "impression_id",
        "user_id",
        "article_ids_inview",
        "article_ids_clicked",
    ]
    rows = zip(*(samples[name] for name in ("request_id", "article_ids_inview", "clicked")), strict=True)
    assert sorted(rows) == [("10", 1, 0), ("10", 2, 1), ("10", 3, 0), ("11", 1, 0), ("11", 2, 0)]
    assert sorted(samples["item_rate"]) == [1 / 21, 1 / 20, 1 / 20, 1 / 20, 2 / 21]
    run("replay", "project", "--scene", "main", "--state", "state")
    checked = summary_of("check", "project", "--scene", "main", "--state", "state", "--out", "report")
    assert (checked["rows"], checked["mismatched_rows"]) == (5, 0)


def test_a_history_in_lists_of_equal_length():
    times = pa.array([[START, START + DAY], [START + 2 * DAY]], pa.list_(pa.timestamp("s")))
    columns = {"user_id": [1, 2], "time_fixed": times, "article_id_fixed": [[4, 5], [4]]}
    pq.write_table(pa.table({**columns, "read_time_fixed": [[1.5, 2], [3]]}), "history.parquet")

    _, samples = drafted("history.parquet")

    assert (samples["article_id_fixed"], samples["read_time_fixed"]) == ([4, 5, 4], [1.5, 2, 3])
    assert samples["item_events_7d"] == [0, 0, 1]


def test_an_hour_in_digits_and_devices_for_users_as_in_avazu():
    header = ["id", "click", "hour", "C1", "site_id", "app_id", "device_id", "device_type"]
    first = ["9999999999999999999", 0, 14102100, 1005, "1fbe01fe", "ecad2386", "a99f214a", 1]
    second = ["1000009418151094273", 1, 14102223, 1005, "85f751fd", "ecad2386", "a99f214a", 0]

    guesses, samples = drafted(lines("train.csv", header, first, second))

    assert guesses == ["hour", None, "device_id", "site_id", "click"]
    assert samples["request_time"][1] == datetime(2014, 10, 22, 23, tzinfo=UTC)
    assert (samples["id"], samples["user_events_7d"]) == ([first[0], second[0]], [0, 1])


@pytest.mark.parametrize(
    ("options", "warned"), [(["--no-header"], "--names"), (["--names", "user_id, item_id,rating,ts"], None)]
)
def test_ratings_with_no_header_as_in_movielens(options, warned):
    log = lines("ratings.dat", [1, 1193, 5, START], [2, 1193, 3, START + DAY], delimiter="::")

    _, samples = drafted(log, "--delimiter", "::", *options, warned=warned)

    assert (samples["user_id"], samples["item_id"], samples["rating"]) == ([1, 2], [1193, 1193], [5, 3])
    assert samples["item_rating_365d"] == [None, 5]


def test_kinds_of_row_with_no_header_as_in_taobao():
    views = [[1, 100 + n, 9, "pv", START + n] for n in range(200)]
    log = lines("a.csv", [2, 100, 9, "pv", -1_553_400_454], *views, [1, 101, 9, "buy", START + 60])

    guesses, samples = drafted(log, "--no-header", warned="--names")

    assert guesses == ["column_5", None, "column_1", "column_2", "buy"]
    assert [item for item, buy in zip(samples["item_id"], samples["buy"], strict=True) if buy] == [101]


def test_outcomes_within_a_list_and_american_dates_as_in_mind():
    first = [1, "U13", "11/11/2019 9:05:58 AM", "N5 N6", "N1-1 N2-0"]
    second = [2, "U13", "11/13/2019 1:00:00 PM", "", "N1-0 N3-0 N4-1"]
    third = [3, "U7", "11/14/2019 1:00:00 PM", "N5", "N1-0"]

    guesses, samples = drafted(
        lines("behaviors.tsv", first, second, third, delimiter="\t"), "--no-header", warned="--names"
    )

    assert guesses == ["column_3", "column_1", "column_2", "column_5", "column_5"]
    assert samples["item_id"] == ["N1", "N2", "N1", "N3", "N4", "N1"]
    assert samples["clicked"] == [1, 0, 0, 0, 1, 0]
    assert samples["request_time"][2] == datetime(2019, 11, 13, 13, tzinfo=UTC)
    assert samples["column_4"][0] == ["N5", "N6"]
    assert "%m/%d/%Y" in Path("project/skewless.yaml").read_text()


def test_a_log_with_no_time_as_in_criteo_keeps_every_row():
    rows = [[0, 1, "", "68fd1e64"], [1, 1, "", "68fd1e64"], [0, 44, -1, ""]]

    guesses, samples = drafted(
        lines("train.txt", *rows, delimiter="\t"), "--no-header", warned="no column looks"
    )

    assert guesses == [None, None, None, None, "column_1"]
    assert sorted(zip(samples["column_2"], samples["label"], strict=True)) == [(1, 0), (1, 1), (44, 0)]
    assert len(set(samples["column_4_hash"])) == 2


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Comedy|Film Noir", "Drama"], [["Comedy", "Film Noir"], ["Drama"]]),
        (["1,2,3", "4"], [[1, 2, 3], [4]]),
        (["07 8", "9"], [["07", "8"], ["9"]]),
        (["[1, 2]", "[]"], [[1, 2], []]),
        (["a b c", "d"], ["a b c", "d"]),
        (["Home | Shop", "Home"], ["Home | Shop", "Home"]),
        (["0171 23 45", "0172 34 56"], ["0171 23 45", "0172 34 56"]),
    ],
)
def test_text_is_a_list_only_if_it_clearly_is_one(cells, expected):
    rows = [[START + n, cell] for n, cell in enumerate(cells)]

    assert drafted(lines("a.tsv", ["ts", "tags"], *rows, delimiter="\t"))[1]["tags"] == expected


def test_init_has_an_option_for_each_setting_of_files_and_databases():
    keys = {*FILE_SETTINGS, *DATABASE_KEYS, "table", "catalog", "version", "as_of"} - {
        "silence",
        "max_shrink",
    }

    assert keys <= {option.name for option in init.params}


def test_the_options_are_a_sources_keys():
    Path("a.csv").write_bytes("城市;price;ts\n北京;1,500;01.02.2024\n".encode("gbk"))
    assert "--encoding" in refusal_of("init", "project", "--from", "a.csv")
    assert "--encoding: unknown encoding 'g'" in refusal_of(
        "init", "project", "--from", "a.csv", "--encoding=g"
    )
    time = ["--time-format", "%d.%m.%Y", "--time-zone", "Asia/Shanghai"]

    _, samples = drafted("a.csv", "--encoding", "gbk", "--decimal", ",", *time)

    assert (samples["城市"], samples["price"]) == (["北京"], [1.5])
    assert samples["request_time"] == [datetime(2024, 1, 31, 16, tzinfo=UTC)]
