"""A CSV file is read in pieces, which here are tiny."""

import csv
import io
import random

import pytest

from skewless.errors import InputError
from skewless.feature_defs.plan.records import Location
from skewless.offline.io.readers import text_files
from tests.support.raw_files import read_batches, read_raw

ROWS = [{"id": str(n), "text": ["plain", 'two\nlines, "quoted"', "é"][n % 3]} for n in range(200)]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", 101)
    with open(tmp_path / "a.csv", "w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, ["id", "text"])
        writer.writeheader()
        writer.writerows(ROWS)
    return tmp_path / "a.csv"


def test_no_row_is_cut_and_each_knows_its_line(file):
    batches = list(read_batches(Location((str(file),)), ["id", "text"]))

    assert len(batches) > 20
    assert read_raw(file).to_pylist() == ROWS
    lines = [batch.locate(row).rpartition(":")[2] for batch in batches for row in range(batch.length)]
    assert lines == [str(2 + n + (n + 1) // 3) for n in range(200)]


def test_a_stray_quote_does_not_shift_the_cuts(file):
    file.write_bytes(file.read_bytes().replace(b"\n30,plain", b'\n30,5" nails'))

    assert read_raw(file).to_pylist() == [*ROWS[:30], {"id": "30", "text": '5" nails'}, *ROWS[31:]]


def test_a_late_byte_that_is_not_utf8_is_placed(file):
    file.write_bytes(file.read_bytes() + b"200,\xe9\r\n")

    with pytest.raises(InputError, match=r"a\.csv:269: the text is not UTF-8"):
        read_raw(file)


@pytest.mark.parametrize("seed", range(60))
def test_rows_and_their_lines_are_those_that_the_csv_module_finds(tmp_path, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(text_files, "_BLOCK_BYTES", rng.choice([16, 1000]))
    delimiter, end = rng.choice([",", ";", ", "]), rng.choice(["\n", "\r\n", "\r"])
    cells = ["é", "12", "", " ", '""', '5" disk', f'"p{delimiter}q"', '"x""y"', f'"one{end}{end}two"']
    rows = [rng.choices(cells, k=rng.choice([3, 3, 3, 0, 2, 4])) for _ in range(30)]
    text = end.join(map(delimiter.join, [["a", "b", "c"], *rows]))
    (tmp_path / "a.csv").write_bytes(text.encode())
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter[0], skipinitialspace=" " in delimiter
    )
    good, bad, line = {}, [], 1
    for row in reader:
        if line > 1 and "".join(row).strip():
            if len(row) < 3 or "".join(row[3:]).strip():
                bad.append(line)
            else:
                good[line] = row[1] or None
        line = reader.line_num + 1

    batches = list(read_batches(Location((str(tmp_path / "a.csv"),)), ["b"]))

    def line_of(place):
        return int(place.rpartition(":")[2])

    found = [
        (line_of(b.locate(n)), cell) for b in batches for n, cell in enumerate(b.values("b").to_pylist())
    ]
    assert found == list(good.items())
    assert [line_of(row.place) for batch in batches for row in batch.unreadable] == bad
