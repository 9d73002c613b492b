"""Reads named columns of a file that no source declares: another system's values, or samples."""

from collections.abc import Mapping

from skewless.errors import InputError
from skewless.feature_defs.plan import Location
from skewless.offline.io.readers import read_batches
from skewless.pipelines.columns import Column, DataType
from skewless.pipelines.intake import RawBatch, first_fault, refuse_unreadable
from skewless.pipelines.intake.values import ValueFormat, convert


def read_typed(path: str, types: Mapping[str, DataType]) -> dict[str, Column]:
    """Those of the columns that the file, folder or glob has, or all if it has no rows."""
    batches = list(read_batches(Location((path,)), types, everything=True))
    refuse_unreadable(batches)
    return {
        name: Column.concat_as(type, (_typed(batch, name, type) for batch in batches))
        for name, type in types.items()
        if any(batch.find(name) for batch in batches) or not any(batch.length for batch in batches)
    }


def _typed(batch: RawBatch, name: str, type: DataType) -> Column:
    if (found := batch.find(name)) is None:
        return Column.nulls(type, batch.length)
    column, faults = convert(batch.values(found), type, ValueFormat())
    if faults:
        row, cause = first_fault(faults)
        raise InputError(f"{batch.locate(row)}: column {name!r}: {cause}")
    return column
