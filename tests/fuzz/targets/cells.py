"""Text as a duration, and as a value of each type. An input is the kind, a time format or none, and cells."""

from contextlib import contextmanager
from pathlib import Path

from skewless import InputError
from skewless.feature_defs.parsing.durations import format_duration, parse_duration
from skewless.pipelines.intake.arguments import first_fault
from skewless.pipelines.intake.values.conversion import ValueFormat, convert
from skewless.pipelines.intake.values.raw import text_array
from skewless.pipelines.specs.definitions import TimeColumn
from tests.fuzz.specimens import TYPES
from tests.fuzz.target import Target
from tests.support.columns import values_of

WRITTEN = """\
duration||90m|0|100000d|15ms
moment||2024-03-10T02:30:00Z|2024-03-10 02:30:00.123456+05:30|1700000000.5|NaT
moment||Sun, 10 Mar 2024 2:30 PM GMT|March 10th, 2024|31/12/1999 23:59|2024年3月10日|20240310T0230Z
moment||1700000000|-5
moment|%d/%m/%y %I:%M:%S.%f %p %z|10/03/24 2:30:00.5 am -0800
moment|%Y %j %T|2024 366 24:00:00
moment|%a %b %e %Y|Sun Sept. 1 2024
whole||007|-9223372036854775808|1,500,000.0|1.5e3|+1|N/A
real||1.234,5|-0,25|1 000,5|inf
flag||yes|F|1.0|off
wholes||[1, null, "2", 3.0]|[]
moments||["2024-03-10", 1700000000]
texts||["a", 1, 2.5, true, "\\ud83d\\ude00"]
weights||{"a": 1, "b": null}|[["a", "2.5"]]|[{"key": "a", "value": 1}]
names||{"1": "a", "-2": 3}"""


def read(data: bytes) -> None:
    kind, _, rest = data.decode(errors="replace").partition("|")
    format, *cells = rest.split("|")
    if kind not in TYPES:
        for duration_ms in map(parse_duration, cells):
            assert parse_duration(format_duration(duration_ms)) == duration_ms
        return
    time = TimeColumn("", unit=None if format else "s", format=format or None, zone="America/New_York")
    column, faults = convert(text_array(cells), TYPES[kind], ValueFormat(time=time))
    assert (column.type, len(values_of(column))) == (TYPES[kind], len(cells))
    if faults:
        raise InputError(first_fault(faults)[1])


@contextmanager
def opened(folder: Path):
    yield Target(read, WRITTEN.encode().splitlines(), InputError)
