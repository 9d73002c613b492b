"""One array's values in the other layouts that Arrow and NumPy allow, which kernels must never notice."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

_FILLERS = 3  # Not a multiple of 8, so a validity bit starts inside a byte.


def sliced(array: pa.Array) -> pa.Array:
    """The middle of a longer array, at every level. What lies around it, or under a null, is other rows."""
    if not len(array):
        return array
    others = np.arange(_FILLERS) % len(array)
    rows = np.concatenate([others, np.arange(len(array)), others])
    longer = array.take(rows)
    is_null = longer.is_null().to_numpy(zero_copy_only=False)
    filled = array.take(np.where(is_null, np.argmin(is_null[_FILLERS:]) % len(array), rows))
    validity = pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    return _rebuilt(filled, validity, sliced).slice(_FILLERS, len(array))


def chunked(array: pa.Array, each=sliced) -> pa.ChunkedArray:
    """Empty chunks come first, between and last."""
    cuts = np.minimum([0, 0, 1, 1, 4, len(array), len(array)], len(array))
    return pa.chunked_array([each(array[start:stop]) for start, stop in pairwise(cuts)])


def encoded(array: pa.Array) -> pa.Array:
    """Scalars through a dictionary, inside lists and maps too."""
    if array.type.num_fields:
        return _nested(array, encoded)
    coded = array.dictionary_encode()
    return pa.DictionaryArray.from_arrays(sliced(coded.indices.cast(pa.int16())), sliced(coded.dictionary))


def large(array: pa.Array) -> pa.Array:
    """With 64-bit offsets, and sliced."""
    if pa.types.is_list(array.type):
        return sliced(array.cast(pa.large_list(large(array.values).type)))
    return sliced(array.cast(pa.large_string()) if array.type == pa.string() else array)


def views(array: pa.Array) -> pa.Array:
    """Text and lists as views, and numbers in runs."""
    if pa.types.is_map(array.type):
        return array
    if pa.types.is_list(array.type):
        type = pa.list_view(array.type.value_type)
    elif array.type == pa.string():
        type = pa.string_view()
    else:
        runs = pa.array(range(1, len(array) + 2), pa.int32())
        return pa.RunEndEncodedArray.from_arrays(runs, pa.concat_arrays([pa.nulls(1, array.type), array]))[1:]
    return pa.array([None, *array.to_pylist()], type)[1:]


def unaligned(array: pa.Array) -> pa.Array:
    """Every buffer at an odd address, as in a message that was cut out of a larger one."""
    array = pa.concat_arrays([array])
    buffers = [
        b and pa.py_buffer(b"\0" + b.to_pybytes())[1:] for b in array.buffers()[: array.type.num_buffers]
    ]
    children = [array.values] if array.type.num_fields else None
    return pa.Array.from_buffers(array.type, len(array), buffers, children=children)


def strided(array: pa.Array) -> np.ndarray:
    """Every other element of a read-only NumPy array, backwards. Numbers are of the other byte order."""
    if (
        array.type.num_fields
        or array.type == pa.string()
        or (array.null_count and array.type != pa.float64())
    ):
        values = np.fromiter(array.to_pylist(), object, len(array))
    else:
        values = array.to_numpy(zero_copy_only=False)
        values = values.astype(values.dtype.newbyteorder())
    doubled = values[::-1].repeat(2)
    doubled.flags.writeable = False
    return doubled[::-2]


def _rebuilt(array: pa.Array, validity: pa.Buffer, inner) -> pa.Array:
    """`array` has no offset. `inner` lays out its elements."""
    type, children = array.type, None
    if pa.types.is_map(type):
        entries = pa.StructArray.from_arrays(
            [inner(array.keys), inner(array.items)], fields=list(type.field(0).type)
        )
        children = [entries]
    elif type.num_fields:
        children = [inner(array.values)]
    buffers = [validity, *array.buffers()[1 : type.num_buffers]]
    return pa.Array.from_buffers(type, len(array), buffers, children=children)


def _nested(array: pa.Array, inner) -> pa.Array:
    array = pa.concat_arrays([array])
    if pa.types.is_map(array.type):
        offsets = pa.array(array.offsets.to_numpy(), mask=np.append(array.is_null(), False))
        return pa.MapArray.from_arrays(offsets, array.keys, inner(array.items))
    return pa.ListArray.from_arrays(array.offsets, inner(array.values), mask=array.is_null())


ARROW_LAYOUTS = {
    "sliced": sliced,
    "chunked": chunked,
    "encoded": encoded,
    "encoded in chunks": lambda array: chunked(array, encoded),
    "large": large,
    "views": views,
    "unaligned": unaligned,
}
LAYOUTS = ARROW_LAYOUTS | {"strided": strided}


def laid_out(table: pa.Table, layout: str) -> pa.Table | dict[str, np.ndarray]:
    columns = {name: LAYOUTS[layout](table[name].combine_chunks()) for name in table.column_names}
    return pa.table(columns) if layout in ARROW_LAYOUTS else columns


def emptied(table: pa.Table) -> list[pa.Table | dict[str, np.ndarray]]:
    """No rows: at the start, inside and at the end of arrays that have some, and in no chunks at all."""
    whole = laid_out(table, "sliced")
    slices = [
        pa.table({name: whole[name].chunk(0)[at:at] for name in whole.column_names})
        for at in (0, 1, len(table))
    ]
    others = [laid_out(table[:0], layout) for layout in ("encoded", "chunked", "strided")]
    return [*slices, pa.Table.from_batches([], table.schema), *others]
