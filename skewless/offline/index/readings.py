"""Says what the index notes of a batch of raw rows: those of a source, or those that are to be backfilled."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from skewless.errors import InputError
from skewless.offline.engines import ScanSpec
from skewless.offline.lookup import typed_rows
from skewless.pipelines.columns import NO_INTS, Column, from_arrow, hash_text, offsets_of, owner_rows, pack
from skewless.pipelines.intake import RawBatch, has_repeats, row_contents, type_batch
from skewless.pipelines.jit import Ints
from skewless.pipelines.joins import REQUEST_ID, with_text_request_id
from skewless.pipelines.specs import Scene, Source, SourceRows, fingerprint


class ObservedRows(NamedTuple):
    """A batch's good rows, with a hash of each. Of their columns, only a request id is left, if it is wanted.

    `id_hashes` cover only what decides whether a later row is a repeat: the `id` and the times.
    `layout` tells apart batches that have other columns. A job fails on a batch that `is_refused`, whichever
    other batches it reads.
    """

    rows: SourceRows
    hashes: Ints
    id_hashes: Ints
    layout: str
    has_bad_rows: bool
    is_refused: bool


class Reading(Protocol):
    """A way to read an input."""

    @property
    def key(self) -> str:
        """Changes with whatever would make it observe other things."""

    @property
    def spec(self) -> ScanSpec:
        """What to read. Its `leaf` has the rows' time."""

    def observe(self, batch: RawBatch) -> ObservedRows: ...


@dataclass(frozen=True)
class SourceReading:
    spec: ScanSpec
    allows_bad_rows: bool
    with_request_ids: bool

    @property
    def key(self) -> str:
        return fingerprint(self.spec.leaf, self.allows_bad_rows, self.with_request_ids)

    def observe(self, batch: RawBatch) -> ObservedRows:
        leaf = self.spec.leaf
        assert isinstance(leaf, Source)
        typed = type_batch(leaf, batch)
        kept = {REQUEST_ID} & typed.rows.columns.keys() if self.with_request_ids else ()
        hashes, ids = (
            hash_text(row_contents(typed.rows)),
            {name: typed.rows.columns[name] for name in leaf.id},
        )
        return ObservedRows(
            with_text_request_id(
                replace(typed.rows, columns={name: typed.rows.columns[name] for name in kept})
            ),
            hashes,
            hash_text(row_contents(replace(typed.rows, columns=ids))) if has_repeats(leaf) else hashes,
            fingerprint(sorted(typed.absent)),
            typed.bad_count > 0,
            bool(typed.unit_suspects) or (typed.bad_count > 0 and not self.allows_bad_rows),
        )


@dataclass(frozen=True)
class RequestReading:
    """Reads the rows of a backfill. All of their columns count, as they pass through to the output."""

    spec: ScanSpec
    scene: Scene

    @property
    def key(self) -> str:
        return fingerprint(self.spec.leaf, self.scene.columns)

    def observe(self, batch: RawBatch) -> ObservedRows:
        assert self.spec.leaf is not None and self.spec.leaf.time is not None
        try:
            rows = typed_rows(self.scene, [batch], self.spec.leaf.time)
        except InputError:
            return ObservedRows(SourceRows({}, NO_INTS, NO_INTS), NO_INTS, NO_INTS, "", True, True)
        fields = zip(rows.table.schema.names, rows.table.columns, strict=True)
        hashes = _field_hashes({name: values.combine_chunks() for name, values in fields}, len(rows))
        layout, is_torn = str(rows.table.schema), bool(batch.unreadable)
        return ObservedRows(
            SourceRows({}, rows.time_ms, rows.time_ms), hashes, hashes, layout, is_torn, is_torn
        )


def hash_of(*numbers: Ints) -> Ints:
    """Returns a hash of each row of some arrays."""
    return hash_text(pack([Column.ints(np.ascontiguousarray(some)) for some in numbers]))


def number_of(text: str) -> int:
    """Returns a hash of the text that fits in an entry's arrays."""
    return int(fingerprint(text), 16) >> 1


def _field_hashes(fields: dict[str, pa.Array], length: int) -> Ints:
    """A null field counts as an absent one, since a batch of JSON has only the fields that its rows name."""
    total = np.zeros(length, np.int64)
    for name, values in fields.items():
        total += _value_hashes(values) * (number_of(name) | 1)
    return total


def _value_hashes(values: pa.Array) -> Ints:
    """Hashes values of any Arrow type. A null gives 0."""
    type = values.type
    if pa.types.is_dictionary(type):
        return _value_hashes(values.dictionary_decode())
    if isinstance(type, pa.BaseExtensionType):
        return _value_hashes(values.storage)
    if pa.types.is_map(type):
        return _value_hashes(values.cast(pa.list_(pa.struct([type.key_field, type.item_field]))))
    if pa.types.is_struct(type):
        fields = dict(zip((field.name for field in type), values.flatten(), strict=True))
        hashes = hash_of(_field_hashes(fields, len(values)))
    elif type.num_fields:
        lengths = from_arrow(pc.list_value_length(values).cast(pa.int64()))
        offsets, items = offsets_of(lengths.values * lengths.valid), _value_hashes(values.flatten())
        totals = np.append(0, hash_of(items, np.arange(len(items)) - offsets[owner_rows(offsets)]).cumsum())
        hashes = hash_of(np.diff(totals[offsets]))
    elif pa.types.is_primitive(type) and type not in (pa.null(), pa.bool_()):
        words = values.view(pa.type_for_alias(f"int{type.bit_width}")).cast(pa.int64())
        hashes = hash_of(from_arrow(words).values)
    else:
        text = values if "binary" in str(type) else values.cast(pa.large_string())
        hashes = hash_text(from_arrow(text.cast(pa.large_binary())))
    return hashes * from_arrow(values.is_valid()).is_true
