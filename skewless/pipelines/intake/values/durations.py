"""Converts lengths of time, such as pandas' timedeltas and SQL's intervals, to milliseconds."""

import numpy as np
import pyarrow as pa

from skewless.pipelines.columns import Column, DataType, from_arrow
from skewless.pipelines.intake.values.bad_values import Converted, faults_at
from skewless.pipelines.intake.values.raw import present
from skewless.pipelines.specs import DAY_MS

_PER_MS = {"us": 10**3, "ns": 10**6, "ms": 1}


def is_duration(array: pa.Array) -> bool:
    return pa.types.is_duration(array.type) or array.type == pa.month_day_nano_interval()


def to_milliseconds(array: pa.Array, type: DataType) -> Converted:
    """Returns floats, so that a fraction of a millisecond is kept. Faults name the declared `type`."""
    if pa.types.is_duration(array.type):
        counts, unit = from_arrow(array.view(pa.int64())), array.type.unit
        length_ms = counts.values * 1000.0 if unit == "s" else counts.values / _PER_MS[unit]
        return Column.floats(length_ms).null_unless(counts.valid), []
    layout = np.dtype([("months", "<i4"), ("days", "<i4"), ("ns", "<i8")])
    parts = np.frombuffer(array.buffers()[1], layout, len(array), array.offset * layout.itemsize)
    has_months = present(array) & (parts["months"] != 0)
    length_ms = Column.floats(parts["days"] * float(DAY_MS) + parts["ns"] / _PER_MS["ns"])
    faults = faults_at(has_months, array, f"cannot be read as {type}, since months have no fixed length")
    return length_ms.null_unless(present(array) & ~has_months), faults
