"""Days whose features or labels differ."""

import json
from dataclasses import replace

import pyarrow as pa
import pytest

from skewless import Feed, InputError
from skewless.offline.io.writers.files import write_table
from skewless.offline.samples.table import described
from tests.support.projects import write_project
from tests.support.training import LISTED, definitions, numbered_samples, numbers_in, project, traffic

CLICKED = {"source": "clicks", "within": "1m"}


def write_day(plan, folder, day, **columns):
    samples = numbered_samples(plan, range(9 * day, 9 * day + 9))
    for name, values in columns.items():
        samples = samples.drop_columns({name} & set(samples.column_names)).append_column(
            name, pa.array(values)
        )
    scene = plan.scene("feed")
    write_table(described(samples, scene, list(scene.labels), {}), folder / f"{day}.parquet")


@pytest.mark.parametrize("changed_day", [0, 1])
@pytest.mark.parametrize(
    ("change", "columns", "message"),
    [
        ({"listed": [name for name in LISTED if name != "price"]}, {}, "'price' is (missing|extra)"),
        ({"listed": LISTED[:-1]}, {}, "'user_dwells_1d' is (missing|extra)"),
        ({"features": {"is_cheap": "price < 11"}}, {}, "'is_cheap' has another definition"),
        (
            {"labels": {"clicked": CLICKED, "read": CLICKED | {"where": "dwell > 1"}}},
            {"read": [0] * 9},
            "label 'read' is (missing|extra)",
        ),
        ({"labels": {"clicked": CLICKED | {"within": "2m"}}}, {}, "'clicked' has another definition"),
        ({"labels": {"clicked": CLICKED | {"where": "dwell > 1"}}}, {}, "'clicked' has another definition"),
        ({}, {"clicked": [0.5] * 9}, "'clicked' is (float|int)64 here and"),
        ({}, {"item": ["a"] * 9}, "'item' is (string|int64) here and"),
    ],
)
def test_a_difference_is_refused_whichever_day_has_it(plan, tmp_path, change, columns, message, changed_day):
    write_day(project(tmp_path / "changed", **change), tmp_path / "days", changed_day, **columns)
    write_day(plan, tmp_path / "days", 1 - changed_day)

    with pytest.raises(InputError, match=rf"0\.parquet.*{message}"):
        Feed(tmp_path / "days", columns=["item"])


def test_a_spec_chooses_among_the_features_and_labels(plan, tmp_path):
    fewer = project(tmp_path / "fewer", listed=LISTED[:-1], labels={"clicked": CLICKED | {"within": "2m"}})
    write_day(plan, tmp_path / "days", 0)
    write_day(fewer, tmp_path / "days", 1)
    spec = Feed(tmp_path / "days/1.parquet").spec

    batch = Feed(tmp_path / "days", spec=replace(spec, labels=())).arrays()

    assert (len(batch), list(batch.lists), batch.labels) == (18, ["clicked_ids"], {})
    with pytest.raises(InputError, match="'clicked' has another definition"):
        Feed(tmp_path / "days", spec=spec)


def test_changes_that_keep_every_meaning_are_read_together(plan, tmp_path):
    defined = definitions(listed=LISTED[::-1])
    defined["sources"]["clicks"]["columns"]["page"] = "string"
    write_day(write_project(tmp_path / "changed", defined, traffic()), tmp_path / "days", 0)
    earlier = numbered_samples(plan, range(9, 18))
    about = json.loads(earlier.schema.metadata[b"skewless"])
    del about["spec"]["other_fingerprints"]  # As the first release wrote samples.
    write_table(earlier.replace_schema_metadata({"skewless": json.dumps(about)}), tmp_path / "days/1.parquet")
    write_day(plan, tmp_path / "days", 2)

    assert numbers_in(Feed(tmp_path / "days").arrays()) == list(range(27))


@pytest.mark.parametrize("listed", [LISTED[:-1], LISTED[::-1]], ids=["fewer", "reordered"])
def test_a_cursor_does_not_go_on_into_another_layout(plan, tmp_path, listed):
    write_day(plan, tmp_path / "days", 0)
    first = Feed(tmp_path / "days")
    write_day(project(tmp_path / "changed", listed=listed), tmp_path / "days", 1)
    spec = Feed(tmp_path / "days/1.parquet").spec

    with pytest.raises(InputError, match="saved by a feed with other features or labels"):
        Feed(tmp_path / "days", cursor=first.cursor())
    assert Feed(tmp_path / "days", cursor=first.cursor(), spec=spec).samples == 9
