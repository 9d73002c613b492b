import pyarrow as pa
import pytest

from tests.support.lake import FORMATS, Lake
from tests.support.sources import columns_of, read_source


@pytest.mark.parametrize("format", FORMATS)
def test_the_sources_decimal_mark_holds_for_text_in_a_table(tmp_path, format):
    lake = Lake(format, tmp_path / "lake")
    lake.append(pa.table({"price": ["1.500"]}))

    rows = read_source(tmp_path, path=str(lake.path), decimal=",", columns={"price": "float64"})

    assert columns_of(rows) == {"price": [1500]}
