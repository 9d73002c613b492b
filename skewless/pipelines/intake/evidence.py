"""Judges together the batches of files that no source declares: requests, or another system's values."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

from skewless.pipelines.columns import FLOAT64, INT64, Column
from skewless.pipelines.intake.arguments import PLAIN_NUMBERS
from skewless.pipelines.intake.batch import RawBatch
from skewless.pipelines.intake.time_units import BatchTimes, refuse_files_in_another_unit, time_ranges
from skewless.pipelines.intake.values import (
    DecimalExamples,
    IdSpellings,
    check_id_spellings,
    decimal_examples,
    id_spellings,
    refuse_mixed_marks,
)


class BatchEvidence(NamedTuple):
    """How one batch writes its numbers, ids and times. A mistake may show only beside the other batches."""

    marks: list[DecimalExamples]
    ids: list[IdSpellings]
    times: list[BatchTimes]

    @classmethod
    def of(cls, batch: RawBatch, typed: Mapping[str, Column]) -> Self:
        marks = [
            examples
            for name, column in typed.items()
            if column.type in (INT64, FLOAT64) and (found := batch.find(name))
            for examples in decimal_examples(batch.values(found), column.type, batch.origin, name)
        ]
        return cls(marks, list(id_spellings(typed, batch.origin)), list(time_ranges(typed, batch.origin)))


def refuse_doubtful(evidence: Sequence[BatchEvidence]) -> None:
    """Raises InputError if the batches together show that some of them would be misread."""
    refuse_mixed_marks((marks for one in evidence for marks in one.marks), PLAIN_NUMBERS)
    check_id_spellings((ids for one in evidence for ids in one.ids), "write the ids alike in every file")
    refuse_files_in_another_unit(times for one in evidence for times in one.times)
