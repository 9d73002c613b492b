"""Numbers"""

import math

import numpy as np

from skewless.pipelines.columns import INT64_MIN
from skewless.pipelines.operators.framework import scalar_operator
from skewless.pipelines.operators.library.casts import whole_number

_FLOAT = "(x: float64) -> float64"
_PAIRS = ("(a: int64, b: int64) -> int64", "(a: float64, b: float64) -> float64")
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])  # All that a float holds exactly.
_EARTH_RADIUS_KM = 6371.0088


@scalar_operator("(x: int64) -> int64", name="abs", examples={"abs(-3)": 3})
def abs_of_int(x: int) -> int | None:
    """`x` without its sign."""
    return None if x == INT64_MIN else abs(x)


@scalar_operator(_FLOAT, examples={"abs(-0.5)": 0.5})
def abs_(x: float) -> float:
    """`x` without its sign."""
    return abs(x)


@scalar_operator("(x: float64) -> int64", examples={"sign(-0.5)": -1})
def sign(x: float) -> int:
    """-1, 0 or 1."""
    return (x > 0) - (x < 0)


@scalar_operator(*_PAIRS, examples={"min(3, 2, 5)": 2})
def min_(a: float, b: float) -> float:
    """The least of two or more numbers."""
    return b if b < a else a


@scalar_operator(*_PAIRS, examples={"max(3, 4.5)": 4.5})
def max_(a: float, b: float) -> float:
    """The greatest of two or more numbers."""
    return b if b > a else a


@scalar_operator(
    "(x: int64, low: int64, high: int64) -> int64",
    "(x: float64, low: float64, high: float64) -> float64",
    examples={"clip(12, 0, 10)": 10},
)
def clip(x: float, low: float, high: float) -> float | None:
    """The nearest number to `x` from `low` to `high`. Null if `low > high`."""
    return None if low > high else min_(max_(x, low), high)


@scalar_operator("(x: float64) -> int64", examples={"round(19.99 * 100)": 1999, "round(2.5)": 2})
def round_(x: float) -> int | None:
    """The nearest whole number. Halves go to the even one, as in Python."""
    return whole_number(np.rint(x))


@scalar_operator("(x: float64, digits: int64) -> float64", name="round", examples={"round(3.14159, 2)": 3.14})
def round_to_digits(x: float, digits: int) -> float | None:
    """With `digits`, from -22 to 22: `x` times `10 ** digits`, rounded and scaled back."""
    if not -len(_POWERS_OF_TEN) < digits < len(_POWERS_OF_TEN):
        return None
    scale = _POWERS_OF_TEN[abs(digits)]
    scaled = x * scale if digits >= 0 else x / scale
    if abs(scaled) >= 2.0**52:
        return x
    return np.rint(scaled) / scale if digits >= 0 else np.rint(scaled) * scale


@scalar_operator("(x: float64) -> int64", examples={"floor(-0.5)": -1})
def floor(x: float) -> int | None:
    """The greatest whole number that is at most `x`."""
    return whole_number(np.floor(x))


@scalar_operator("(x: float64) -> int64", examples={"ceil(0.5)": 1})
def ceil(x: float) -> int | None:
    """The least whole number that is at least `x`."""
    return whole_number(np.ceil(x))


@scalar_operator("(x: int64) -> int64", name="round", examples={"round(9007199254740993)": 9007199254740993})
@scalar_operator("(x: int64) -> int64", name="floor", examples={"floor(7)": 7})
@scalar_operator("(x: int64) -> int64", name="ceil", examples={"ceil(7)": 7})
def already_whole(x: int) -> int:
    """An int64 stays as it is."""
    return x


@scalar_operator(_FLOAT, examples={"sqrt(9)": 3.0, "sqrt(-1)": None})
def sqrt(x: float) -> float:
    """The square root."""
    return math.sqrt(x)


@scalar_operator(_FLOAT, examples={"exp(0)": 1.0})
def exp(x: float) -> float:
    """e to the power `x`."""
    return math.exp(x)


@scalar_operator(_FLOAT, examples={"expm1(0)": 0.0})
def expm1(x: float) -> float:
    """`exp(x) - 1`, the inverse of `log1p`."""
    return math.expm1(x)


@scalar_operator(_FLOAT, examples={"log(1)": 0.0, "log(0)": None})
def log(x: float) -> float:
    """The natural logarithm."""
    return math.log(x)


@scalar_operator(_FLOAT, examples={"log1p(0)": 0.0, "log1p(-1)": None})
def log1p(x: float) -> float:
    """`log(1 + x)`, precise near zero."""
    return math.log1p(x)


@scalar_operator(_FLOAT, examples={"log2(8)": 3.0})
def log2(x: float) -> float:
    """The logarithm to base 2."""
    return math.log2(x)


@scalar_operator(_FLOAT, examples={"log10(1000)": 3.0})
def log10(x: float) -> float:
    """The logarithm to base 10."""
    return math.log10(x)


@scalar_operator(_FLOAT, examples={"sin(0)": 0.0})
def sin(x: float) -> float:
    """The sine of `x` radians."""
    return math.sin(x)


@scalar_operator(_FLOAT, examples={"cos(0)": 1.0})
def cos(x: float) -> float:
    """The cosine of `x` radians."""
    return math.cos(x)


@scalar_operator(_FLOAT, examples={"tan(0)": 0.0})
def tan(x: float) -> float:
    """The tangent of `x` radians."""
    return math.tan(x)


@scalar_operator(_FLOAT, examples={"asin(0)": 0.0, "asin(2)": None})
def asin(x: float) -> float:
    """The angle whose sine is `x`, in radians."""
    return math.asin(x)


@scalar_operator(_FLOAT, examples={"acos(1)": 0.0})
def acos(x: float) -> float:
    """The angle whose cosine is `x`, in radians."""
    return math.acos(x)


@scalar_operator(_FLOAT, examples={"atan(0)": 0.0})
def atan(x: float) -> float:
    """The angle whose tangent is `x`, in radians."""
    return math.atan(x)


@scalar_operator(_FLOAT, examples={"tanh(0)": 0.0})
def tanh(x: float) -> float:
    """The hyperbolic tangent."""
    return math.tanh(x)


@scalar_operator(_FLOAT, examples={"sigmoid(0)": 0.5})
def sigmoid(x: float) -> float:
    """`1 / (1 + exp(-x))`."""
    return 1 / (1 + math.exp(-x))


@scalar_operator(
    "(x: float64, mean: float64, stddev: float64) -> float64", examples={"zscore(14, 10, 2)": 2.0}
)
def zscore(x: float, mean: float, stddev: float) -> float:
    """`(x - mean) / stddev`."""
    return (x - mean) / stddev


@scalar_operator(
    "(x: float64, low: float64, high: float64) -> float64", examples={"min_max(15, 10, 30)": 0.25}
)
def min_max(x: float, low: float, high: float) -> float:
    """`(x - low) / (high - low)`. It is not clipped to [0, 1]."""
    return (x - low) / (high - low)


@scalar_operator(
    "(hits: float64, trials: float64, prior: float64, weight: float64) -> float64",
    examples={"smoothed_rate(3, 10, prior=0.1, weight=10)": 0.2},
)
def smoothed_rate(hits: float, trials: float, prior: float, weight: float) -> float:
    """`hits / trials`, as if there had been `weight` more trials at the rate `prior`."""
    return (hits + prior * weight) / (trials + weight)


@scalar_operator(
    "(hits: float64, trials: float64, z: float64 = 1.96) -> float64",
    examples={"round(wilson(8, 10), 3)": 0.49, "wilson(0, 0)": None},
)
def wilson(hits: float, trials: float, z: float) -> float | None:
    """The lower bound of Wilson's interval for `hits / trials`, or the upper one if `z` is negative.

    Null unless `0 <= hits <= trials` and there are trials.
    """
    if not 0 <= hits <= trials or trials == 0:
        return None
    spread = z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)
    return (hits + z * z / 2 - spread) / (trials + z * z)


@scalar_operator(
    "(lat1: float64, lon1: float64, lat2: float64, lon2: float64) -> float64",
    examples={"round(distance_km(51.5074, -0.1278, 48.8566, 2.3522))": 344},
)
def distance_km(lat1: float, lon1: float, lat2: float, lon2: float) -> float | None:
    """The great-circle distance between two places given in degrees. Null for a place not on the globe."""
    if max(abs(lat1), abs(lat2)) > 90 or max(abs(lon1), abs(lon2)) > 360:
        return None
    north, east = math.sin(math.radians(lat2 - lat1) / 2), math.sin(math.radians(lon2 - lon1) / 2)
    haversine = north * north + math.cos(math.radians(lat1)) * math.cos(math.radians(lat2)) * east * east
    return 2 * _EARTH_RADIUS_KM * math.asin(math.sqrt(min(haversine, 1.0)))
