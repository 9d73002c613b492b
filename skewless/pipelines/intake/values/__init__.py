"""Converts raw values to a declared type, and records each value that cannot be converted.

`conversion` is the entry point. It hands a column to `numbers`, `times` or `nesting`, after `objects` has
made Arrow arrays of any Python objects. `binary`, `durations` and `extensions` give a meaning to the types
that a column cannot be declared as. `raw` has the helpers that they share, and `bad_values` their faults.
`decimal_marks` and `float_ids` judge a whole column.
"""

from skewless.pipelines.intake.values.bad_values import (
    BadRow,
    Fault,
    brief,
    faults_at,
    faulty,
    renumber_faults,
)
from skewless.pipelines.intake.values.conversion import ValueFormat, convert
from skewless.pipelines.intake.values.decimal_marks import (
    DecimalExamples,
    decimal_examples,
    refuse_mixed_marks,
)
from skewless.pipelines.intake.values.extensions import INTERVAL, UUID, extension_type, viewed_as
from skewless.pipelines.intake.values.float_ids import IdSpellings, check_id_spellings, id_spellings
from skewless.pipelines.intake.values.limits import MAX_CANDIDATES, MAX_LIST_LENGTH, MAX_NESTING
from skewless.pipelines.intake.values.nesting import (
    Presence,
    field,
    field_names,
    field_presence,
    holds_nothing,
    holds_pairs,
    lists_in,
    names_near,
    pair_key,
    type_has_field,
)
from skewless.pipelines.intake.values.numbers import DECLARE_DECIMAL
from skewless.pipelines.intake.values.objects import EXACT_IN_FLOAT, array_of, mixed_texts, native, writable
from skewless.pipelines.intake.values.raw import (
    Raw,
    as_objects,
    flags,
    is_list,
    is_text,
    matches,
    only,
    plain,
    present,
    roomy_type,
    shown_objects,
    take,
    text_array,
    text_column,
)
from skewless.pipelines.intake.values.time_text import format_pattern, iso_time
from skewless.pipelines.intake.values.times import (
    RECENT_MS,
    YEAR_1971_MS,
    YEAR_2200_MS,
    YEAR_10000_MS,
    in_too_fine_a_unit,
    to_times,
    warn_of_1970,
    why_in_1970,
)

__all__ = [
    "DECLARE_DECIMAL",
    "EXACT_IN_FLOAT",
    "INTERVAL",
    "MAX_CANDIDATES",
    "MAX_LIST_LENGTH",
    "MAX_NESTING",
    "RECENT_MS",
    "UUID",
    "YEAR_1971_MS",
    "YEAR_2200_MS",
    "YEAR_10000_MS",
    "BadRow",
    "DecimalExamples",
    "Fault",
    "IdSpellings",
    "Presence",
    "Raw",
    "ValueFormat",
    "array_of",
    "as_objects",
    "brief",
    "check_id_spellings",
    "convert",
    "decimal_examples",
    "extension_type",
    "faults_at",
    "faulty",
    "field",
    "field_names",
    "field_presence",
    "flags",
    "format_pattern",
    "holds_nothing",
    "holds_pairs",
    "id_spellings",
    "in_too_fine_a_unit",
    "is_list",
    "is_text",
    "iso_time",
    "lists_in",
    "matches",
    "mixed_texts",
    "names_near",
    "native",
    "only",
    "pair_key",
    "plain",
    "present",
    "refuse_mixed_marks",
    "renumber_faults",
    "roomy_type",
    "shown_objects",
    "take",
    "text_array",
    "text_column",
    "to_times",
    "type_has_field",
    "viewed_as",
    "warn_of_1970",
    "why_in_1970",
    "writable",
]
