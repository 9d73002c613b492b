"""Times: units, zones, formats, rounding, and what is never guessed."""

import random
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from skewless.errors import InputError
from skewless.pipelines.intake.arguments import parse_time
from skewless.pipelines.intake.source_intake import source_rows
from skewless.pipelines.specs.definitions import Source, TimeColumn
from tests.support.sources import read_file, read_source

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def intake(values, **settings):
    return source_rows(Source("src", "events", {}, TimeColumn("t", **settings)), {"t": values})


def times(values, **settings):
    return intake(values, **settings).rows.time_ms.tolist()


def ms(text):
    return (datetime.fromisoformat(text) - EPOCH) // timedelta(milliseconds=1)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-25T14:05:00Z",
        "2024-03-25 14:05",
        " 2024-03-25t14:05:00.000999999z ",
        "2024-03-25T22:05:00+08:00",
        "2024-03-25 08:35:00 -0530",
        "2024-03-25 14:05:00,0 UTC",
        "2024/3/25 2:05 PM",
        "2024年3月25日 14:05",
        "20240325T140500Z",
        "25 March 2024 14:05",
        "Mon, 25 Mar 2024 14:05:00 GMT",
        "25/Mar/2024:15:05:00 +0100",
        "Mar 25, 2024, 2:05 pm",
        "25.03.2024 14:05",
        "3/25/2024 14:05",
    ],
)
def test_spellings_that_have_one_meaning(text):
    expected = ms("2024-03-25T14:05:00Z")
    assert parse_time(text) == expected
    assert times([text, "1999-01-01"]) == [expected, ms("1999-01-01T00:00:00Z")]


@pytest.mark.parametrize(
    ("unit", "given", "expected"),
    [
        ("s", [1_700_000_000, "1700000000", 1.7e9, "1.7E9"], [1_700_000_000_000] * 4),
        (
            "s",
            [1.001, 1_700_000_000.123, "1700000000.999999999", -0.0005],
            [1001, 1_700_000_000_123, 1_700_000_000_999, -1],
        ),
        ("ms", [1.9, "-1", "2023-11-14T22:13:20Z"], [1, -1, 1_700_000_000_000]),
        ("us", [1999, -1], [1, -1]),
        ("ns", [1_700_000_000_000_999_999, " 1700000000000999999"], [1_700_000_000_000] * 2),
        (None, pa.array([-1, 1_999_999], pa.timestamp("ns", "Asia/Tokyo")), [-1, 1]),
        (None, [date(1970, 1, 2), datetime(1969, 12, 31, 23, 59, 59, 999_999)], [86_400_000, -1]),
    ],
)
def test_finer_input_is_rounded_down(unit, given, expected):
    assert times(given, unit=unit) == expected


@pytest.mark.parametrize(
    "zone", ["America/New_York", "Australia/Lord_Howe", "America/Sao_Paulo", "Asia/Shanghai"]
)
def test_local_times_agree_with_the_standard_library(zone):
    rng = random.Random(zone)
    moments = [datetime(1980, 1, 1) + timedelta(seconds=rng.randrange(90 * 365 * 86_400)) for _ in range(300)]
    for day in (datetime(2018, 3, 11), datetime(2018, 11, 4), datetime(2018, 10, 7), datetime(2018, 2, 17)):
        moments += [day + timedelta(minutes=minutes) for minutes in range(-60, 1500, 10)]
    expected = [ms(moment.replace(tzinfo=ZoneInfo(zone)).isoformat()) for moment in moments]
    assert times(moments, zone=zone) == expected
    assert times([str(moment) for moment in moments], zone=zone) == expected
    for format in ("%d/%m/%Y %I:%M:%S.%f %p", "%Y%m%d%H%M%S", "%a %b %d %T %Y", "%Y-%j %H.%M.%S"):
        assert times([moment.strftime(format) for moment in moments], zone=zone, format=format) == expected


def test_a_skipped_or_repeated_hour_has_the_offset_from_before_the_change():
    found = times(["2024-03-31 02:30", "2024-10-27 02:30"], zone="Europe/Berlin")
    assert found == [ms("2024-03-31T02:30+01:00"), ms("2024-10-27T02:30+02:00")]


def test_a_written_offset_wins_over_the_zone():
    assert times(["1.1.70 00:00 +0000"], format="%d.%m.%y %H:%M %z", zone="Asia/Tokyo") == [0]
    assert times([EPOCH, datetime(1970, 1, 1, 9)], zone="Asia/Tokyo") == [0, 0]


def test_digits_with_a_format_are_a_date():
    assert times([20240301], format="%Y%m%d") == [ms("2024-03-01T00:00Z")]


@pytest.mark.parametrize(
    ("value", "settings", "cause"),
    [
        ("03/04/2024 10:00", {}, "ambiguous.*`format` to '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'"),
        ("2024-02-30", {}, "is not a time"),
        ("2024-01-01T25:00", {}, "is not a time"),
        ("2024-01-01 10:00 CST", {}, "is not a time"),
        ("31/04/2024", {"format": "%d/%m/%Y"}, "is not a time in the format"),
        ("01/04/24", {"format": "%d/%m/%Y"}, "is not a time in the format"),
        (1_700_000_000, {}, "needs a `unit`.*`unit: s` would fit"),
        ("1700000000000", {}, "needs a `unit`.*`unit: ms` would fit"),
        (1_700_000_000_000, {"unit": "s"}, "year 2200 or later.*`unit: ms` would fit"),
        (1_700_000_000_000_000_000, {"unit": "s"}, "`unit: ns` would fit"),
        ("1e400", {"unit": "s"}, "year 2200 or later"),
        (-(2**63), {"unit": "s"}, "before the year 1"),
        ("2200-01-01", {}, "year 2200 or later"),
        (None, {}, "an empty value is not a time"),
        (True, {"unit": "s"}, "cannot be read as timestamp"),
    ],
)
def test_bad_times(value, settings, cause):
    with pytest.raises(InputError, match=f"row 1: column 't': .*{cause}"):
        times([value], **settings)


@pytest.mark.parametrize(
    ("number", "unit", "meant"), [(1_700_000_000, "ms", "s"), (1_700_000_000_000, "ns", "ms")]
)
def test_recent_times_in_too_fine_a_unit_are_refused_with_the_unit_that_fits(number, unit, meant):
    with pytest.raises(InputError, match=f"falls in 1970; `unit: {meant}` would fit"):
        intake([number, number + 1], unit=unit)


def test_other_times_that_all_fall_in_1970_get_a_warning():
    (warning,) = intake([5, 1_700_000_000], unit="ms").warnings
    assert "falls in 1970" in warning
    assert intake([5, 1_700_000_000_000], unit="ms").warnings == ()


def test_a_time_in_seconds_is_a_bad_row_beside_times_in_milliseconds():
    leaf, rows = Source("src", "events", {}, TimeColumn("t", "ms")), {"t": [1_700_000_000_000, 1_700_000_000]}
    with pytest.raises(InputError, match=r"row 2: column 't': .* falls in 1970; `unit: s` would fit"):
        source_rows(leaf, rows)
    found = source_rows(leaf, rows, max_bad_rows=0.5)
    assert found.rows.time_ms.tolist() == [1_700_000_000_000]
    assert [bad.row for bad in found.bad] == [{"t": 1_700_000_000}]


def test_a_unit_that_is_declared_with_the_column_is_checked_too(tmp_path):
    source = {"kind": "events", "time": "t", "columns": {"t": {"type": "timestamp", "unit": "ms"}}}
    with pytest.raises(InputError, match=r"a\.csv:3: column 't': .* falls in 1970"):
        read_file(tmp_path, "a.csv", "t\n1700000000000\n1700000000\n", **source)


@pytest.mark.parametrize("column", ["t", "seen"])
def test_a_file_in_seconds_is_named_beside_files_in_milliseconds(tmp_path, column):
    for name, time in (("new.csv", 1_700_000_000_000), ("old.csv", 1_700_000_000)):
        row = {"t": 1_700_000_000_000, "seen": 1_700_000_000_000, column: time}
        (tmp_path / name).write_text("t,seen\n{t},{seen}\n".format_map(row))
    times = {"time": {"column": "t", "unit": "ms"}, "arrival": {"column": "seen", "unit": "ms"}}
    with pytest.raises(InputError, match=rf"old\.csv:2: column '{column}': .* falls in 1970"):
        read_source(tmp_path, path="*.csv", kind="events", **times)


@pytest.mark.parametrize("format", ["%Y %Q", "%H:%M", "%Y %Y"])
def test_a_format_that_cannot_give_a_date_is_refused(format):
    with pytest.raises(InputError, match="the time format"):
        times(["2024"], format=format)


def test_a_time_on_its_own_is_in_milliseconds_and_points_to_no_setting():
    assert parse_time(5) == parse_time("5") == parse_time(EPOCH + timedelta(microseconds=5999)) == 5
    for bad in ("03/04/2024", "soon", None, ""):
        with pytest.raises(InputError) as refusal:
            parse_time(bad)
        assert "`format`" not in str(refusal.value)
