import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import skewless
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json
from tests.support.cli import refusal_of, run, summary_of

DEFINITIONS = """\
sources:
  sales:
    kind: events
    path: sales.csv
    time: {column: t, unit: s}
    arrival: {column: got, unit: s}
    columns: {request_id: string, item: string, price: float64}
groups:
  g: {source: sales, key: [item], features: {n: {agg: count, windows: [all]}}}
fitted:
  items: {fit: vocabulary, source: sales, of: item}
  prices: {fit: scale, source: sales, of: price, where: price > 0}
  counts: {fit: scale, scene: s, of: n_all}
  edges: {fit: quantiles, scene: s, of: n_scaled, buckets: 2}
features:
  item_id: vocabulary(item, items)
  n_scaled: min_max(n_all, counts.min, counts.max)
  n_bucket: bucketize(n_scaled, edges)
  dear: zscore(9, prices.mean, prices.stddev)
scenes:
  s:
    candidate: {item: string}
    features: [item_id, n_bucket, dear]
    impressions: {source: sales, within: 1h}
"""
DAY_S = 1_700_000_000
# The item, its price, and the seconds at which it was sold and at which that was known.
SALES = [("b", 2, 1, 1), ("b", 4, 2, 2), ("a", 0, 3, 3), ("b", 0, 4, 4), ("c", 50, 5, 20), ("a", 70, 10, 10)]
UNTIL = (DAY_S + 10) * 1000


def write_sales(sales):
    lines = [f"r{t},{item},{price},{DAY_S + t},{DAY_S + got}\n" for item, price, t, got in sales]
    Path("sales.csv").write_text("request_id,item,price,t,got\n" + "".join(lines))


def edit(old, new, file="skewless.yaml"):
    text = Path(file).read_text()
    assert old in text
    Path(file).write_text(text.replace(old, new, 1))


def fitted_files():
    return {path.name: path.read_bytes() for path in Path("fitted").iterdir()}


def features(plan):
    rows = {"item": ["a", "b", "c", None], "request_time": [UNTIL] * 4}
    return skewless.backfill(plan, "s", rows).select(list(plan.scene("s").features)).to_pydict()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("skewless.yaml").write_text(DEFINITIONS)
    write_sales(SALES)


def test_it_learns_only_what_was_known_and_features_as_they_stood():
    summary = summary_of("fit", ".", "--until", UNTIL)

    assert summary["fitted"]["prices"] == {"count": 2, "mean": 3.0, "stddev": 1.0, "min": 2.0, "max": 4.0}
    assert summary["fitted"]["counts"]["mean"] == (0 + 1 + 0 + 2 + 0) / 5
    plan = skewless.load(".")
    assert summary["plan"] == plan.fingerprint
    assert features(plan) == {"item_id": [3, 2, 1, 0], "n_bucket": [1, 1, 0, 0], "dear": [6.0] * 4}
    (file,) = Path("fitted").glob("items-*.parquet")
    assert pq.read_table(file).to_pydict() == {"value": ["a", "b"], "id": [3, 2]}


def test_the_order_of_rows_changes_no_byte():
    run("fit", ".")
    before = fitted_files()
    write_sales(SALES[::-1])
    run("fit", ".")

    assert fitted_files() == before


def test_an_unfitted_or_stale_transform_names_the_command():
    assert ":11: fitted.items: it is not yet fitted; run `skewless fit . items`" in refusal_of(
        "validate", "."
    )
    run("fit", ".")
    edit("price: float64}", "price: float64, note: string}")
    run("validate", ".")
    edit("agg: count,", "agg: count, where: price > 0,")

    stale = refusal_of("validate", ".")

    assert [line.split(": ")[1] for line in stale.splitlines()] == ["fitted.counts", "fitted.edges"]
    assert "its definition changed" in stale


def test_a_named_fit_keeps_the_rest_and_refits_what_follows_from_it():
    run("fit", ".", "--until", (DAY_S + 3) * 1000)

    assert list(summary_of("fit", ".", "counts")["fitted"]) == ["counts", "edges"]
    assert features(skewless.load("."))["item_id"] == [1, 2, 1, 0]
    assert "did you mean 'counts'" in refusal_of("fit", ".", "count")


def test_a_refit_changes_the_plan_and_old_samples_still_verify():
    run("fit", ".", "--until", UNTIL)
    old = skewless.load(".")
    run("replay", ".", "--scene", "s", "--state", ".state")
    run("fit", ".")

    assert skewless.load(".").fingerprint != old.fingerprint
    assert len(fitted_files()) == 2
    assert features(plan_from_json(plan_to_json(old))) == features(old) != features(skewless.load("."))
    summary = summary_of("samples", ".", "--scene", "s", "--state", ".state", "--out", "samples.parquet")
    assert summary["verified"] == summary["samples"] == len(SALES)


def test_a_failed_fit_leaves_the_files_as_they_were():
    run("fit", ".")
    before = fitted_files()
    write_sales([("z", 0, 1, 1)])

    assert "cannot fit 'prices'" in refusal_of("fit", ".")
    assert fitted_files() == before


@pytest.mark.parametrize("options", [[], ["--engine", "spill"]])
def test_a_log_with_no_request_ids_fits_alike_as_impressions_and_as_rows(options):
    expected = summary_of("fit", ".")["fitted"]
    edit("request_id: string, ", "")

    assert summary_of("fit", ".", *options)["fitted"] == expected
    assert summary_of("fit", ".", "--rows", "sales.csv", "--time-column", "t", *options)["fitted"] == expected


def test_given_rows_stand_in_for_impressions():
    edit("    impressions: {source: sales, within: 1h}\n", "")
    Path("rows.csv").write_text(f"item,request_time\nb,{UNTIL}\na,{UNTIL}\n")

    assert "give --rows" in refusal_of("fit", ".")
    assert summary_of("fit", ".", "--rows", "rows.csv")["fitted"]["counts"]["mean"] == 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda file: file.unlink(), "cannot read"),
        (lambda file: file.write_bytes(file.read_bytes()[:40]), "not a Parquet file"),
        (
            lambda file: pq.write_table(pa.table({"value": ["z"], "id": [2]}), file),
            "not those that were fitted",
        ),
        (lambda file: Path("fitted/manifest.json").write_text("[1"), "damaged"),
        (lambda file: edit('"value": 2.0', '"value": NaN', "fitted/manifest.json"), "damaged"),
        (lambda file: Path("fitted/manifest.json").write_text(json.dumps({"format": 2})), "upgrade Skewless"),
    ],
)
def test_damaged_files_are_refused(damage, cause):
    run("fit", ".")
    damage(next(Path("fitted").glob("*.parquet")))

    (message,) = refusal_of("validate", ".").splitlines()
    assert cause in message


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("of: item}", "of: price}", "but `of` is float64"),
        ("of: item}", "of: item, buckets: 3}", "only `fit: quantiles` takes `buckets`"),
        ("of: item}", "of: item, scene: s}", "either `source` or `scene`"),
        ("of: n_all", "of: n_al", "did you mean 'n_all'"),
        ("scene: s, of: n_all", "scene: z, of: n_all", "unknown scene 'z'"),
        ("of: n_all", "of: n_bucket", "counts"),
        ("buckets: 2", "buckets: 1", "from 2 to 10,000"),
        ("vocabulary(item, items)", "len(items)", "write vocabulary(x, items)"),
        (
            "vocabulary(item, items)",
            "vocabulary(n_all, items)",
            "vocabulary cannot take (int64, list<string>)",
        ),
        ("counts.min,", "counts,", "write counts.mean or"),
        ("  dear:", "  items: 1\n  dear:", "already a feature"),
    ],
)
def test_mistakes_stop_it_with_their_place(old, new, cause):
    edit(old, new)

    message = refusal_of("fit", ".")

    assert message.startswith("skewless.yaml:")
    assert cause in message
    assert not Path("fitted").exists()


def test_a_comparison_of_plans_shows_a_refit():
    run("fit", ".", "--until", UNTIL)
    shutil.copytree(".", ".old")
    run("fit", ".", "items")

    changes = summary_of("plan", ".", "--against", ".old", status=1)["changes"]

    assert [change["name"] for change in changes] == ["item_id", "s"]
    assert "vocabulary(item, items)" in run("plan", ".").stdout


@pytest.mark.parametrize(
    ("keys", "value", "ids"),
    [
        ("of: price > 3", "item == 'a'", [2, 3, 3, 0]),
        ("of: int(price)", "n_all - 1", [2, 3, 1, 1]),
        ("of: item, min_count: 9", "item", [1, 1, 1, 0]),
    ],
)
def test_vocabularies_of_other_types_and_of_nothing(keys, value, ids):
    edit("of: item}", keys + "}")
    edit("vocabulary(item, items)", f"vocabulary({value}, known=items)")
    write_sales([*SALES, ("d", 9, 30, 30)])

    assert ("no entries" in run("fit", ".").stderr) == ("min_count" in keys)
    assert features(skewless.load("."))["item_id"] == ids


def test_a_table_counts_each_version_up_to_the_time_but_no_deletion():
    Path("skewless.yaml").write_text(
        "sources: {t: {kind: table, path: sales.csv, time: {column: t, unit: s}, deleted: price == 0,\n"
        "  columns: {price: float64}}}\nfitted: {p: {fit: scale, source: t, of: price}}"
    )

    learned = summary_of("fit", ".", "--until", (DAY_S + 5) * 1000)["fitted"]["p"]

    assert (learned["count"], learned["min"], learned["max"]) == (3, 2, 50)
