"""Adds and multiplies numbers exactly, so that sums and moments are rounded only once, at the end.

An exact sum does not depend on the order of its terms, so backfill and the store get the same bits.

>>> numbers = from_column(Column.floats(np.array([1e16, 1.0, -1e16])))
>>> to_floats(totals(numbers, np.array([0, 0, 0]), np.array([1, 1, 1]), 1)).tolist()
[1.0]

Each number is stored as bytes: an int32 position p, then int32 digits d[i]. Its value is the sum of d[i] *
2**(30 * (p + i)). All digits have the number's sign, and empty bytes mean zero. Digits of 30 bits leave room
in an int64 to add 2**33 of them, or to multiply two, before any carry.
"""

import numpy as np

from skewless.pipelines.columns.column import NO_INTS, Column, all_true
from skewless.pipelines.columns.datatypes import BYTES, FLOAT64, INT64
from skewless.pipelines.jit import (
    Bytes,
    Floats,
    Ints,
    OutBools,
    OutBytes,
    OutInts,
    bit_length,
    float_from_bits,
    index,
    inline,
    kernel,
    load_u32,
    store_u32,
)

_BITS = 30
_MASK = (1 << _BITS) - 1
_CARRY_DIGITS = 2


def from_column(numbers: Column) -> Column:
    """Converts a column of ints, bools or floats, with no nulls, to exact numbers."""
    data = np.empty(16 * len(numbers), np.uint8)
    _from_words(numbers.words, numbers.type == FLOAT64, data)
    return Column(BYTES, numbers.valid, data, np.arange(0, len(data) + 1, 16))


def product(a: Column, b: Column) -> Column:
    """Multiplies two columns of exact numbers, row by row."""
    return Column(BYTES, a.valid, *_product(a.values, a.offsets, b.values, b.offsets))


def totals(numbers: Column, starts: Ints, stops: Ints, count: int) -> Column:
    """Returns `count` sums. Number r is added to each sum q with `starts[r] <= q < stops[r]`."""
    data, offsets = _totals(numbers.values, numbers.offsets, starts, stops, count)
    return Column(BYTES, all_true(count), data, offsets)


def weighted_sum(*terms: tuple[int, Column]) -> Column:
    """Returns, row by row, the sum of each column times its small integer weight."""
    count = len(terms[0][1])
    weights = Column.ints(np.repeat([weight for weight, _ in terms], count))
    scaled = product(Column.concat([numbers for _, numbers in terms]), from_column(weights))
    rows = np.tile(np.arange(count), len(terms))
    return totals(scaled, rows, rows + 1, count)


def to_ints(numbers: Column) -> Column:
    """Converts whole exact numbers to int64. One that does not fit becomes null."""
    values, fits = np.empty(len(numbers), np.int64), np.empty(len(numbers), np.bool_)
    _to_ints(numbers.values, numbers.offsets, values, fits)
    return Column(INT64, fits, values)


def to_floats(numbers: Column, divisors: Ints = NO_INTS, power: int = 0, shifts: Ints = NO_INTS) -> Floats:
    """Returns the float nearest to `number / divisor**power * 2**shift`, or infinity on overflow.

    `numbers` must come from `totals` or `product`. The divisors are counts of events.
    """
    data, offsets = numbers.values, numbers.offsets
    if power:
        data, offsets = _quotients(data, offsets, divisors, power)
    return _to_floats(data, offsets, shifts)


def magnitudes(numbers: Column) -> Ints:
    """Returns the base-2 logarithm of each nonzero number, to within 30."""
    positions = np.append(numbers.values.view(np.int32), 0)[numbers.offsets[:-1] // 4]
    return _BITS * (positions + numbers.lengths // 4 - 1)


@inline
def _int32(data: Bytes, at: int) -> int:
    return int(np.int64(np.int32(load_u32(data, at))))


@inline
def _digit_count(offsets: Ints, row: int) -> int:
    return max((offsets[row + 1] - offsets[row] >> 2) - 1, 0)


@inline
def _most_digits(offsets: Ints) -> int:
    most = 0
    for row in range(len(offsets) - 1):
        most = max(most, _digit_count(offsets, row))
    return most


@inline
def _carry(
    limbs: OutInts, first: int, width: int, sign: int, data: OutBytes, at: int
) -> tuple[int, int, int]:
    """Carries limbs into digits of the given sign. Returns the range of nonzero digits, and the carry."""
    carry = low = high = 0
    for i in range(width):
        carry += sign * limbs[index(first + i)]
        store_u32(data, at + 4 * i, sign * (carry & _MASK))
        high = i + 1 if carry & _MASK else high
        low += high == 0
        carry >>= _BITS
    return min(low, high), high, carry


@inline
def _append(limbs: OutInts, first: int, width: int, position: int, data: OutBytes, at: int) -> int:
    """Writes uncarried limbs as a number with no zero digit at either end, and returns where it ends.

    `data` must have room for all of the limbs.
    """
    low, high, carry = _carry(limbs, first, width, 1, data, at + 4)
    if carry < 0:
        low, high, carry = _carry(limbs, first, width, -1, data, at + 4)
    store_u32(data, at, position + low)
    if low:
        for i in range(high - low):
            store_u32(data, at + 4 + 4 * i, load_u32(data, at + 4 + 4 * (low + i)))
    return at + 4 * (1 + high - low) * (high > 0)


@kernel
def _from_words(words: Ints, are_floats: bool, data: OutBytes) -> None:
    for row in range(len(words)):
        word = words[row]
        sign = -1 if word < 0 else 1
        size, exponent = np.uint64(0) - np.uint64(word) if word < 0 else np.uint64(word), 0
        if are_floats:
            biased = (word >> 52) & 0x7FF
            size = np.uint64(word & ((1 << 52) - 1) | (1 << 52 if biased else 0))
            exponent = max(biased, 1) - 1075 if size else 0
        position = exponent // _BITS
        shift = exponent - position * _BITS
        lower, upper = (
            int(np.int64(size << np.uint64(shift))),
            int(np.int64(size >> np.uint64(_BITS - shift))),
        )
        store_u32(data, 16 * row, position)
        store_u32(data, 16 * row + 4, sign * (lower & _MASK))
        store_u32(data, 16 * row + 8, sign * (upper & _MASK))
        store_u32(data, 16 * row + 12, sign * (upper >> _BITS))


@kernel
def _product(a: Bytes, a_offsets: Ints, b: Bytes, b_offsets: Ints) -> tuple[Bytes, Ints]:
    limbs = np.empty(_most_digits(a_offsets) + _most_digits(b_offsets), np.int64)
    data, offsets = np.empty(len(a) + len(b), np.uint8), np.zeros(len(a_offsets), np.int64)
    for row in range(len(offsets) - 1):
        a_count, b_count = _digit_count(a_offsets, row), _digit_count(b_offsets, row)
        offsets[row + 1] = offsets[row]
        if a_count and b_count:
            for i in range(a_count + b_count):
                limbs[i] = 0
            for i in range(a_count):
                for j in range(b_count):
                    term = _int32(a, a_offsets[row] + 4 + 4 * i) * _int32(b, b_offsets[row] + 4 + 4 * j)
                    limbs[i + j] += term & _MASK
                    limbs[i + j + 1] += term >> _BITS
            position = _int32(a, a_offsets[row]) + _int32(b, b_offsets[row])
            offsets[row + 1] = _append(limbs, 0, a_count + b_count, position, data, offsets[row])
    return data[: offsets[-1]], offsets


@inline
def _add_three(numbers: Bytes, at: int, sign: int, limbs: OutInts, first: int) -> None:
    """Adds three digits to the limbs. Unrolled, it is twice as fast, since no load waits for a store."""
    low = limbs[index(first)] + sign * _int32(numbers, at)
    middle = limbs[index(first + 1)] + sign * _int32(numbers, at + 4)
    high = limbs[index(first + 2)] + sign * _int32(numbers, at + 8)
    limbs[index(first)], limbs[index(first + 1)], limbs[index(first + 2)] = low, middle, high


@kernel
def _totals(numbers: Bytes, bounds: Ints, starts: Ints, stops: Ints, count: int) -> tuple[Bytes, Ints]:
    """Adds each number at its start and subtracts it at its stop, then takes the running sum."""
    lowest = highest = 0
    for row in range(len(starts)):
        if bounds[row + 1] > bounds[row]:
            lowest = min(lowest, _int32(numbers, bounds[row]))
            highest = max(highest, _int32(numbers, bounds[row]) + _digit_count(bounds, row))
    width = highest - lowest + _CARRY_DIGITS
    limbs = np.zeros((count + 1) * width, np.int64)
    for row in range(len(starts)):
        if bounds[row + 1] > bounds[row]:
            limb = _int32(numbers, bounds[row]) - lowest
            start, stop = starts[row] * width + limb, max(starts[row], stops[row]) * width + limb
            if _digit_count(bounds, row) == 3:  # As every number of `from_column` has.
                _add_three(numbers, bounds[row] + 4, 1, limbs, start)
                _add_three(numbers, bounds[row] + 4, -1, limbs, stop)
                continue
            for i in range(_digit_count(bounds, row)):
                digit = _int32(numbers, bounds[row] + 4 + 4 * i)
                limbs[index(start + i)] += digit
                limbs[index(stop + i)] -= digit
    for i in range(width, count * width):
        limbs[index(i)] += limbs[index(i - width)]
    data, offsets = np.empty(4 * (width + 1) * count, np.uint8), np.empty(count + 1, np.int64)
    offsets[0] = at = 0
    for total in range(count):
        offsets[total + 1] = at = _append(limbs, total * width, width, lowest, data, at)
    return data[: offsets[-1]], offsets


@kernel
def _to_ints(data: Bytes, offsets: Ints, values: OutInts, fits: OutBools) -> None:
    for row in range(len(values)):
        count = _digit_count(offsets, row)
        position = _int32(data, offsets[row]) if count else 0
        top = _int32(data, offsets[row + 1] - 4) if count else 0
        bits = _BITS * (position + count - 1) + bit_length(abs(top))
        fits[row] = bits < 64 or (bits == 64 and top == -8 and count == 1)
        word = np.uint64(0)
        for i in range(count if fits[row] else 0):
            word += np.uint64(_int32(data, offsets[row] + 4 + 4 * i)) << np.uint64(_BITS * (position + i))
        values[row] = np.int64(word)


@kernel
def _quotients(data: Bytes, offsets: Ints, divisors: Ints, power: int) -> tuple[Bytes, Ints]:
    """Divides precisely enough that the quotient rounds as the true one would.

    It keeps at least three digits, and then a sticky 1 if there is a remainder.
    """
    padding = 3 + 2 * power
    limbs = np.empty(padding + _most_digits(offsets), np.int64)
    quotients = np.empty(len(data) + 4 * padding * len(divisors), np.uint8)
    ends = np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        ends[row + 1], width = ends[row], padding + _digit_count(offsets, row)
        if width == padding:
            continue
        for i in range(width):
            limbs[i] = abs(_int32(data, offsets[row] + 4 * (1 + i - padding))) if i >= padding else 0
        for _ in range(power):
            remainder = 0
            for i in range(width - 1, 0, -1):
                limbs[i], remainder = divmod(remainder << _BITS | limbs[i], divisors[row])
            limbs[0] |= remainder != 0
        for i in range(width if _int32(data, offsets[row + 1] - 4) < 0 else 0):
            limbs[i] = -limbs[i]
        ends[row + 1] = _append(limbs, 0, width, _int32(data, offsets[row]) - padding, quotients, ends[row])
    return quotients[: ends[-1]], ends


@inline
def _nearest_float(leading: int, exponent: int) -> float:
    """Returns `leading * 2**exponent`, rounded half to even. `leading` has exactly 60 bits."""
    dropped = min(max(60 - 53, -1074 - exponent), 62)
    kept = (leading + (1 << dropped - 1) - 1 + (leading >> dropped & 1)) >> dropped
    biased = max(exponent + dropped + 1074, 0)
    return float_from_bits((biased << 52) + kept) if biased < 2046 else np.inf


@kernel
def _to_floats(data: Bytes, offsets: Ints, shifts: Ints) -> Floats:
    """Rounds numbers to floats. They must have no zero digit at either end."""
    values = np.zeros(len(offsets) - 1, np.float64)
    for row in range(len(values)):
        start, end, count = offsets[row], offsets[row + 1], _digit_count(offsets, row)
        if count:
            top = _int32(data, end - 4)
            second = abs(_int32(data, end - 8)) * (count > 1)
            third = abs(_int32(data, max(end - 12, start))) * (count > 2)
            spare = _BITS - bit_length(abs(top))
            leading = (abs(top) << _BITS | second) << spare | third >> _BITS - spare
            has_more = (third & _MASK >> spare != 0) | (count > 3)
            exponent = _BITS * (_int32(data, start) + count - 2) - spare + (shifts[row] if len(shifts) else 0)
            size = _nearest_float(leading | has_more, exponent)
            values[row] = 0.0 - size if top < 0 else size
    return values
