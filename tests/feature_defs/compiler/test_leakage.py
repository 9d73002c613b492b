import pytest
import yaml

import skewless
from skewless.errors import DefinitionError
from skewless.feature_defs.compiler.passes import compile_project
from skewless.feature_defs.plan.serialize import plan_from_json, plan_to_json

COLUMNS = {"request_id": "string", "item": "int64", "click": "int64", "price": "float64", "kind": "string"}
LOG = {"kind": "events", "path": "data/log/a.csv", "time": "ts", "columns": COLUMNS}
COUNT = {"agg": "count", "windows": ["1h"]}
CLICKS = {"agg": "sum", "of": "click", "windows": ["1h"]}
OWN_COLUMN = {"of": "click"}


def project(feature=COUNT, *, source="log", key="item", label=OWN_COLUMN, log=(), other=(), **more):
    """A feature `f` beside a label. The source `other` reads the impressions' file, unless told otherwise."""
    name = "f" if "column" in feature else "f_1h"
    scene = {
        "candidate": {"item": "int64"},
        "features": [name, *more.get("features", ())],
        "impressions": {"source": "log", "within": "1m"},
        "labels": {"y": label},
    }
    return {
        "sources": {"log": LOG | dict(log), "other": LOG | dict(other), "both": {"union": ["log", "other"]}}
        if source == "both"
        else {"log": LOG | dict(log), "other": LOG | dict(other)},
        "groups": {"g": {"source": source, "key": {key: "item"}, "features": {"f": feature}}},
        "scenes": {"s": scene},
        **more,
    }


def compiled(folder, definitions):
    (folder / "project.yaml").write_text(yaml.safe_dump(definitions))
    return compile_project(folder, learned={}).plan


def with_column(**column):
    return {"columns": COLUMNS | {"x": {"type": "int64", **column}}}


def events(source, **keys):
    return {"source": source, "within": "1h", **keys}


X_SUM = CLICKS | {"of": "x"}
CLICKED = {"where": "click == 1"}
LISTS = {"columns": {"request_id": "string", "item": "int64", "clicked_ids": "list<int64>"}}
IN_LIST = {"of": "contains(clicked_ids, item)"}
SCALED = {"features": {"z": "zscore(f_1h, sc.mean, sc.stddev)"}}

LEAKS = {
    "of": ("log", project(CLICKS)),
    "where": ("log", project(COUNT | CLICKED)),
    "by": ("log", project(COUNT | {"by": "click"})),
    "key": ("log", project(key="click")),
    "sequence": ("log", project(CLICKS | {"agg": "last", "of": "price * click"})),
    "computed column": ("log", project(X_SUM, log=with_column(expr="click * 2"))),
    "computed label": ("log", project(CLICKS, log=with_column(expr="click * 2"), label={"of": "x"})),
    "renamed column": ("log", project(X_SUM, log=with_column(**{"from": "click"}))),
    "union": ("log", project(CLICKS, source="both", other={"path": "b.csv"})),
    "source's where": ("other", project(source="other", other=CLICKED)),
    "delay on the wrong source": ("other", project(CLICKS, source="other", log={"delay": "1h"})),
    "other letter case": ("other", project(X_SUM, source="other", other=with_column(**{"from": "Click"}))),
    "folder": ("other", project(CLICKS, source="other", other={"path": "./data/"})),
    "glob": ("other", project(CLICKS, source="other", other={"path": "data/*/*.csv"})),
    "deep glob": ("other", project(CLICKS, source="other", other={"path": "data/**/a.*"})),
    "topic": (
        "other",
        project(CLICKS, source="other", log={"topic": "t"}, other={"topic": "t", "path": None}),
    ),
    "table": ("other", project({"column": "click"}, source="other", other={"kind": "table"})),
    "table's deleted": (
        "other",
        project({"column": "price"}, source="other", other={"kind": "table", "deleted": "click == 1"}),
    ),
    "exploded outcome": (
        "other",
        project(source="other", log=LISTS, other=LISTS | {"explode": ["clicked_ids"]}, label=IN_LIST),
    ),
    "label over the impressions": ("log", project(CLICKS, label=events("log", **CLICKED))),
    "label that sums them": ("log", project(CLICKS, label=events("log", agg="sum", of="click"))),
    "label over their file": ("other", project(source="other", other=CLICKED, label=events("other"))),
    "fitted": ("log", project(fitted={"sc": {"fit": "scale", "source": "log", "of": "click"}}, **SCALED)),
    "fitted where": (
        "log",
        project(fitted={"sc": {"fit": "scale", "source": "log", "of": "price", **CLICKED}}, **SCALED),
    ),
}

SOUND = {
    "another column": project(CLICKS | {"of": "price"}),
    "another file": project(CLICKS, source="other", other={"path": "data/log/b.csv"}),
    "globs apart": project(CLICKS, source="other", log={"path": "shows*.csv"}, other={"path": "clicks*.csv"}),
    "the key in a label": project(log=LISTS, label=IN_LIST),
    "parallel lists": project(log={"explode": ["item", "click"]}),
    "events with their own time": project(
        source="other", other=CLICKED | {"time": "clicked_at"}, label=events("other")
    ),
    "a filter that all impressions pass": project(log={"where": "price > 0"}, label=events("log", **CLICKED)),
    **{
        f"{shown} and {clicked}": project(
            source="other", log={"where": shown}, other={"where": clicked}, label=events("other")
        )
        for shown, clicked in [
            ('kind == "show"', 'kind == "click"'),
            ('kind != "click" and price > 0', '"click" == kind'),
            ('kind in ["show", "view"]', 'kind == "click" or kind == "buy"'),
            ('kind not in ["click"]', 'kind in ["click"]'),
            ("action == 0", "action > 0"),
            ("target is None", "target is not None"),
        ]
    },
}


@pytest.mark.parametrize(("source", "definitions"), LEAKS.values(), ids=LEAKS)
def test_a_leak_is_refused_until_its_source_declares_when_rows_arrive(tmp_path, source, definitions):
    with pytest.raises(DefinitionError) as raised:
        compiled(tmp_path, definitions)

    (mistake,) = raised.value.mistakes
    assert mistake.message.startswith(f"sources.{source}: leakage:")
    assert "add `delay: 1h` to this source" in mistake.message
    for line in {"delay": "1h"}, {"delay": "0s"}, {"arrival": "known_at"}:
        sources = definitions["sources"] | {source: definitions["sources"][source] | line}
        assert compiled(tmp_path, definitions | {"sources": sources}).warnings == ()


@pytest.mark.parametrize("definitions", SOUND.values(), ids=SOUND)
def test_what_cannot_leak_needs_no_delay(tmp_path, definitions):
    assert compiled(tmp_path, definitions).warnings == ()


def test_a_scene_with_no_labels_may_not_read_the_outcome_of_another(tmp_path):
    definitions = project(CLICKS)
    definitions["scenes"]["s"]["features"] = ["item"]
    compiled(tmp_path, definitions)
    definitions["scenes"]["t"] = {"candidate": {"item": "int64"}, "features": ["f_1h"]}

    with pytest.raises(DefinitionError, match="'f_1h' reads 'click', which gives the label 'y' of scene 's'"):
        compiled(tmp_path, definitions)


def test_a_link_to_the_impressions_file_is_that_file(tmp_path):
    (tmp_path / "latest").symlink_to(tmp_path / "data" / "log")

    with pytest.raises(DefinitionError, match="leakage"):
        compiled(tmp_path, project(CLICKS, source="other", other={"path": "latest/a.csv"}))


def test_a_table_with_no_time_is_asked_for_one(tmp_path):
    definitions = project({"column": "click"}, source="other", other={"kind": "table", "time": None})

    with pytest.raises(DefinitionError, match="give this table a `time` and add `delay: 1h`"):
        compiled(tmp_path, definitions)


def test_no_delay_lets_a_label_be_its_own_feature(tmp_path):
    definitions = project(log={"delay": "1h"}, features={"twice": "click * 2"})
    definitions["scenes"]["s"] |= {"candidate": {"item": "int64", "click": "int64"}, "key": ["item"]}

    with pytest.raises(DefinitionError, match=r"labels\.y: leakage: this label is made of 'click'"):
        compiled(tmp_path, definitions)


def test_a_click_counts_once_its_delay_has_passed(tmp_path):
    plan = compiled(tmp_path, project(CLICKS, log={"delay": "1s", "time": {"column": "ts", "unit": "ms"}}))
    start = 1_700_000_000_000
    log = [{"request_id": "r", "item": 1, "click": 1, "price": 1.0, "kind": "show", "ts": start}]
    rows = [{"item": 1, "request_time": start + after} for after in (1, 1000)]

    assert skewless.backfill(plan, "s", rows, sources={"log": log})["f_1h"].to_pylist() == [0, 1]


def test_a_saved_plan_does_not_record_the_declaration_and_opens_without_it(tmp_path):
    plan = compiled(tmp_path, project(CLICKS, log={"delay": "0s"}))

    assert "delay" not in (saved := plan_to_json(plan))
    assert plan_from_json(saved) == plan
