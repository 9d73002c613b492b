"""Whatever form the time has, a range keeps every row that reading the whole table puts in it."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from skewless.errors import InputError
from skewless.offline.engines.time_ranges import Span
from skewless.offline.inputs import pinned_tables
from skewless.offline.lookup.history import History
from tests.support.sources import source_plan

START = datetime(2024, 3, 1, tzinfo=UTC)
TIMES = [START + timedelta(hours=7 * n, milliseconds=999 * (n % 3)) for n in range(140)]


def any_spelling(time):
    chance = random.Random(str(time))
    local = time.astimezone(timezone(timedelta(hours=chance.choice([-23, -8, 0, 14, 23]))))
    unusual = ["%Y/%m/%d %H:%M", "%d %b %Y %H:%M", " %Y-%m-%d", "%Y-%m-%-d %H:%M", "%Y-%-m-%d", "%Y%m%dT%H%M"]
    return chance.choice([local.isoformat(), str(local), time.strftime(chance.choice(unusual))])


def spelt(format):
    return lambda time: time.strftime(format)


def ms_of(time):
    return round(time.timestamp() * 1000)


# The column's SQL type, its value for a time, the time's settings, and whether rows can be left out.
FORMS = {
    "instant": ("timestamptz", datetime.isoformat, {}, True),
    "instant_with_zone": ("timestamptz", datetime.isoformat, {"zone": "Asia/Tokyo"}, True),
    "naive": ("timestamp", spelt("%F %T.%f"), {}, True),
    "east": ("timestamp", spelt("%F %T"), {"zone": "Pacific/Kiritimati"}, True),
    "west": ("timestamp", spelt("%F %T"), {"zone": "Pacific/Pago_Pago"}, True),
    "date": ("date", spelt("%F"), {"zone": "America/New_York"}, True),
    "seconds": ("integer", lambda time: ms_of(time) // 1000, {"unit": "s"}, True),
    "fraction": ("float8", datetime.timestamp, {"unit": "s"}, True),
    "nanoseconds": ("bigint", lambda time: ms_of(time) * 10**6 + 999_999, {"unit": "ns"}, True),
    "digits": ("bigint", lambda time: int(f"{time:%Y%m%d%H}"), {"format": "%Y%m%d%H"}, True),
    "short_digits": ("bigint", lambda time: int(f"{time:%Y%m}{time.day}"), {"format": "%Y%m%d"}, True),
    "text": ("text", any_spelling, {}, True),
    "number_in_text": ("text", lambda time: f" {ms_of(time)}", {"unit": "ms"}, False),
    "day_first": ("text", spelt("%d/%m/%Y"), {"format": "%d/%m/%Y"}, False),
    "day_in_the_middle": ("text", spelt("%Y-%d-%m"), {"format": "%Y-%d-%m"}, False),
}


@pytest.fixture(autouse=True)
def _one_connection(monkeypatch):
    """Connecting anew for each range would take most of the time."""
    connections = pinned_tables.Connections()
    monkeypatch.setattr(pinned_tables, "Connections", lambda: connections)


def times_read(plan, span=Span()):  # noqa: B008
    return sorted(History(plan).rows(plan.source("src"), span).time_ms.tolist())


def assert_none_lost(plan, *, leaves_out):
    every, chance = times_read(plan), random.Random(0)
    assert len(every) == len(TIMES)
    for first in chance.sample(range(len(every) - 5), 3):
        first_ms, last_ms = every[first], every[first + chance.choice([0, 5])]
        for span in (Span(first_ms, last_ms), Span(first_ms=first_ms), Span(last_ms=last_ms)):
            found = times_read(plan, span)
            inside = range(span.first_ms, span.last_ms + 1)
            assert [ms for ms in found if ms in inside] == [ms for ms in every if ms in inside]
    assert (len(times_read(plan, Span(every[70], every[71]))) < len(every) * 0.6) == leaves_out


def test_every_form_of_time(store, tmp_path):
    names = ", ".join(f'"{name}" {form[0]}' for name, form in FORMS.items())
    rows = (", ".join(repr(form[1](time)) for form in FORMS.values()) for time in TIMES)
    store.run(f"CREATE TABLE t ({names})", f"INSERT INTO t VALUES ({'), ('.join(rows)})")

    for name, (*_, settings, leaves_out) in FORMS.items():
        plan = source_plan(
            tmp_path, **store.keys, table="t", kind="events", time={"column": name, **settings}
        )
        assert_none_lost(plan, leaves_out=leaves_out)


@pytest.mark.parametrize(
    ("column", "time", "leaves_out"),
    [
        ({"type": "timestamp", "from": "N", "unit": "s"}, {"unit": "ms"}, True),
        ({"type": "int64", "from": "n"}, {"unit": "s"}, True),
        ({"type": "int64", "expr": "n + 864000"}, {"unit": "s"}, False),
    ],
)
def test_a_time_that_is_a_declared_column(postgresql, tmp_path, column, time, leaves_out):
    rows = "), (".join(f"{ms_of(time) // 1000}, 0" for time in TIMES)
    postgresql.run("CREATE TABLE t (n numeric, at int)", f"INSERT INTO t VALUES ({rows})")
    source = {"kind": "events", "time": {"column": "at", **time}, "columns": {"at": column}}

    assert_none_lost(source_plan(tmp_path, **postgresql.keys, table="t", **source), leaves_out=leaves_out)


@pytest.mark.parametrize("affinity", ["", "TEXT", "INTEGER", "DATETIME"])
def test_numbers_and_text_in_one_column_of_sqlite(sqlite, tmp_path, affinity):
    forms = (datetime.timestamp, any_spelling, lambda time: f"{time.timestamp():.12e}", datetime.isoformat)
    rows = "), (".join(repr(forms[n % 4](time)) for n, time in enumerate(TIMES))
    sqlite.run(f"CREATE TABLE t (at {affinity})", f"INSERT INTO t VALUES ({rows})")
    plan = source_plan(tmp_path, **sqlite.keys, table="t", kind="events", time={"column": "at", "unit": "s"})

    assert_none_lost(plan, leaves_out=affinity in ("INTEGER", "DATETIME", ""))


@pytest.mark.parametrize(("value", "cause"), [("NULL", "needs one"), (ms_of(START), "`unit: ms` would fit")])
def test_a_bad_time_is_not_hidden_by_the_range(store, tmp_path, value, cause):
    store.run("CREATE TABLE t (ts bigint)", f"INSERT INTO t VALUES ({value})")
    plan = source_plan(tmp_path, **store.keys, table="t", kind="events", time={"column": "ts", "unit": "s"})

    with pytest.raises(InputError, match=cause):
        times_read(plan, Span(ms_of(START), ms_of(START)))
