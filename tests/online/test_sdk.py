import re
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import skewless
from skewless.offline.lookup.state_reader import StateReader
from skewless.pipelines.intake.values.limits import MAX_CANDIDATES

IOS = {"device": "ios"}


@pytest.fixture
def online(plan, tmp_path, clock):
    with skewless.Online(plan, tmp_path / "state", clock=clock) as online:
        online.ingest("items", [{"item": 1, "price": 12.5, "seller": "ann"}])
        online.ingest("sellers", [{"seller": "ann", "stars": 4}])
        online.ingest("clicks", [{"e": e, "item": 1, "t": e} for e in (5, 6, 7)])
        yield online


def test_a_model_gets_matrices_in_the_scenes_order(online):
    served = online.request("feed", IOS, {"item": [1, 2]})

    assert (served.dense_names, served.sparse_names) == (("price", "on_ios", "clicks_1h", "stars"), ("band",))
    assert (served.dense.dtype, served.sparse.dtype) == (np.float32, np.int64)
    np.testing.assert_array_equal(served.dense, [[12.5, 1, 3, 4], [np.nan, 1, 0, np.nan]])
    assert served.sparse.tolist() == [[1], [-1]]
    assert [part.tolist() for part in served.lists["recent_all"]] == [[7, 6], [0, 2, 2]]
    assert served.to_arrow()["item_seller"].to_pylist() == ["ann", None]


def test_ingest_warns_of_a_misspelt_field(online):
    with pytest.warns(skewless.SkewlessWarning, match="no row has 'price', so it is null; is 'prcie' a"):
        assert online.ingest("items", [{"item": 2, "prcie": 1.5}]) == 1


def test_no_candidates_give_no_rows(online):
    served = online.request("feed", IOS, {"item": []})
    online.won(served, [])

    assert (served.dense.shape, served.sparse.shape, served.to_arrow().num_rows) == ((0, 4), (0, 1), 0)


@pytest.mark.parametrize(
    "form", [pa.table, pd.DataFrame, pl.DataFrame, lambda c: {"item": np.array(c["item"], "i4")}]
)
def test_candidates_may_be_any_table(online, form):
    assert online.request("feed", IOS, form({"item": [2, 1]})).to_arrow()["clicks_1h"].to_pylist() == [0, 3]


def test_changing_the_callers_array_does_not_change_what_was_served(plan, online, tmp_path):
    items = np.array([1, 2])
    served = online.request("feed", IOS, {"item": items})
    items[:] = 9
    online.won(served)
    online.flush()

    (logs,) = StateReader(tmp_path / "state").logs("feed")
    assert logs.wins.columns["item"].values.tolist() == [1, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o, s: o.request("fed", IOS, {"item": [1]}), "did you mean 'feed'"),
        (lambda o, s: o.request("feed", {}, {"item": [1]}), "'device' is missing from the request"),
        (lambda o, s: o.request("feed", IOS), "'item' is missing from the candidates"),
        (lambda o, s: o.request("feed", IOS, [1, 2]), "a dict of lists or a table"),
        (lambda o, s: o.request("feed", IOS, {"item": ["x"]}), "item"),
        (lambda o, s: o.request("feed", IOS, {"item": [1] * (MAX_CANDIDATES + 1)}), f"{MAX_CANDIDATES:,}"),
        (lambda o, s: o.request("feed", IOS, {"item": [1]}, request_id=1.5), "request_id"),
        (lambda o, s: o.request("feed", IOS, {"item": [1]}, request_id="\ud800"), "request_id"),
        (lambda o, s: o.won(s, [2]), "winner 2 is not a place among 2"),
        (lambda o, s: o.won(s, [-1]), "winner -1"),
        (lambda o, s: o.won(s, [True, False]), "whole numbers"),
        (lambda o, s: o.won(s, [0], {"scor": [1.0]}), "did you mean 'score'"),
        (lambda o, s: o.won(s, [2**63]), f"winner {2**63} is not"),
        (lambda o, s: o.won(s, [0], {"score": [1.0, 2.0]}), "2 values for 1 winners"),
        (lambda o, s: o.won(s, [[0], [0, 1]]), "whole numbers"),
        (lambda o, s: o.won(s, [0], [1.0]), "`values` must be a dict of lists or a table, not list"),
        (lambda o, s: o.won(s, [0], pa.table({"score": [1.0, 2.0]})), "2 values for 1 winners"),
        (lambda o, s: o.won("r1", [0]), "what `request` returned, not str"),
        (lambda o, s: o.request(IOS, {"item": [1]}), "by its name, not as dict"),
        (lambda o, s: o.ingest([], "clicks"), "by its name, not as list"),
        (lambda o, s: skewless.Online("project", "state"), "what `skewless.load(folder)` returns"),
        (lambda o, s: skewless.backfill("project", "feed", []), "what `skewless.load(folder)` returns"),
        (lambda o, s: o.ingest("click", []), "did you mean 'clicks'"),
    ],
)
def test_bad_arguments_are_named(online, call, message):
    served = online.request("feed", IOS, {"item": [1, 2]})
    with pytest.raises(skewless.InputError, match=re.escape(message)):
        call(online, served)


def test_a_request_keeps_its_own_time_when_the_commits_that_it_read_are_later(online, clock):
    clock.now_ms = 6

    served = online.request("feed", IOS, {"item": [1]})

    assert (served.request_time_ms, served.to_arrow()["clicks_1h"].to_pylist()) == (6, [1])


def test_a_closed_store_says_so(online):
    online.close()
    with pytest.raises(skewless.StateError, match="closed"):
        online.request("feed", IOS, {"item": [1]})


def test_chained_reads_are_of_one_commit_while_ingest_goes_on(online):
    """Item 1 always points at a seller with 4 stars, and the other seller mostly has 0."""

    def move_between_sellers():
        for old, new in [("ann", "bob"), ("bob", "ann")] * 40:
            online.ingest("sellers", [{"seller": new, "stars": 4}])
            online.ingest("items", [{"item": 1, "seller": new}])
            online.ingest("sellers", [{"seller": old, "stars": 0}])

    writer, stars = threading.Thread(target=move_between_sellers), set()
    writer.start()
    while writer.is_alive():
        stars.add(online.request("feed", IOS, {"item": [1]}).dense[0, -1])

    assert (stars, online.stats()["commits"]) == ({4}, 243)
