"""Every operator once more, slowly, on plain Python values. Timestamps are int ms, and maps are dicts."""

import functools
import math
import operator
import re
import unicodedata
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import xxhash

from skewless.pipelines.specs.expressions import Constant, Expr, Ref

_TAKE_NULLS = {"and", "or", "if", "coalesce", "is_null", "vocabulary", "list", "pad"}
_GIVE_WHOLE_LISTS = {"list", "pad", "reverse", "sort", "mask", "drop_nulls", "unique", "cross_all"}


def evaluate(expr: Expr, row: dict, request: list[dict] | None = None):
    """`request` holds the rows of all the request's candidates, this one included. By default it is alone."""
    if isinstance(expr, Ref):
        return row[expr.name]
    if isinstance(expr, Constant):
        shape = {"list": list, "map": dict}.get(expr.type.kind)
        return shape(expr.value) if shape and expr.value is not None else expr.value
    args = [evaluate(arg, row, request) for arg in expr.args]
    if expr.operator in ACROSS:
        rivals = [evaluate(expr.args[0], other, request) for other in request or [row]]
        return _apply(ACROSS[expr.operator], [[x for x in rivals if x is not None], *args])
    takes_nulls = expr.operator in _TAKE_NULLS or (expr.operator, len(args)) == ("get", 3)
    function = functools.partial(_apply, REFERENCE[expr.operator], takes_nulls=takes_nulls)
    lifted = _lifted(expr)
    if not lifted:
        value = function(args)
        return float(value) if value == 0 and expr.type.kind == "float64" else value  # An empty sum.
    if any(arg is None for place, arg in enumerate(args) if place in lifted or not takes_nulls):
        return None
    if len({len(args[place]) for place in lifted}) > 1:
        return None
    elements = range(len(args[lifted[0]]))
    return [function([arg[i] if at in lifted else arg for at, arg in enumerate(args)]) for i in elements]


def _lifted(expr) -> list[int]:
    """The places of the lists that are taken element by element."""
    kinds = [arg.type.kind for arg in expr.args]
    places = [place for place, kind in enumerate(kinds) if kind == "list"]
    if expr.type.kind != "list" or "map" in kinds or expr.operator in _GIVE_WHOLE_LISTS:
        return []
    match expr.operator, kinds:
        case ("if", ["bool", "list", "list"]) | ("slice", ["list", "int64", "int64"]):
            return []
        case "contains" | "count" | "position" | "get", ["list", "list"]:
            return [1]
        case "coalesce", _ if len(places) == len(kinds):
            return []
        case "bucketize" | "vocabulary", _:
            return [0]
    return places


def _apply(function, args, takes_nulls=False):
    if not takes_nulls and any(arg is None for arg in args):
        return None
    try:
        value = function(*args)
    except (ArithmeticError, ValueError, IndexError):
        return None
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return None if isinstance(value, int) and not -(2**63) <= value < 2**63 else value


def _known(items):
    return [item for item in items if item is not None]


def _text(x):
    return str(x).lower() if isinstance(x, bool) else str(x)


def _cross(*parts):
    return None if None in parts else "".join(f"{len(_text(p).encode())}:{_text(p)}" for p in parts)


def _int(x):
    if isinstance(x, str):
        return int(x.split(".")[0]) if re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", x) else None
    return int(x)


def _float(x):
    if isinstance(x, dict):
        return {key: None if value is None else float(value) for key, value in x.items()}
    is_bad_text = isinstance(x, str) and not set(x) <= set("0123456789+-.eE")
    return None if is_bad_text else _apply(float, [x])


def _round(x, digits=None):
    if digits is None:
        return round(x)
    if abs(digits) > 22:
        return None
    scale, back = (operator.mul, operator.truediv) if digits >= 0 else (operator.truediv, operator.mul)
    scaled = scale(x, float(10 ** abs(digits)))
    return x if abs(scaled) >= 2**52 else back(float(round(scaled)), float(10 ** abs(digits)))


def _sigmoid(x):
    return 0.0 if x < -709.79 else 1 / (1 + math.exp(-x))


def _wilson(hits, trials, z):
    if not 0 <= hits <= trials or not trials:
        return None
    return (hits + z * z / 2 - z * math.sqrt(hits * (trials - hits) / trials + z * z / 4)) / (trials + z * z)


def _distance_km(lat1, lon1, lat2, lon2):
    if abs(lat1) > 90 or abs(lat2) > 90 or abs(lon1) > 360 or abs(lon2) > 360:
        return None
    north, east = math.sin(math.radians(lat2 - lat1) / 2), math.sin(math.radians(lon2 - lon1) / 2)
    chord = north * north + math.cos(math.radians(lat1)) * math.cos(math.radians(lat2)) * east * east
    return 2 * 6371.0088 * math.asin(math.sqrt(min(chord, 1)))


def _calendar(field):
    def read(time_ms, zone):
        moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=time_ms)
        return field(moment.astimezone(ZoneInfo(zone))) if 1000 <= moment.year < 9999 else None

    return read


def _get(items, key, default=None):
    if isinstance(items, dict) and isinstance(key, list):
        return [items.get(each) for each in key]
    found = items[key] if isinstance(items, list | str) else (items or {}).get(key)
    return default if found is None else found


def _sum(items):
    total = sum(map(Fraction, _known(items)))
    return float(total) if any(isinstance(item, float) for item in items) else int(total)


def _mean(items):
    return float(sum(map(Fraction, _known(items)))) / len(_known(items))


def _dot(a, b):
    if isinstance(a, dict):
        return float(_sum([a[key] * b[key] for key in a if None not in (a[key], b.get(key))]))
    if None in a or None in b:
        return None
    return functools.reduce(operator.add, (x * y for x, y in zip(a, b, strict=True)), 0.0)


def _cosine(a, b):
    if _dot(a, b) is None:
        return None
    scale = math.sqrt(_dot(a, a)) * math.sqrt(_dot(b, b))
    return _dot(a, b) / scale if math.isfinite(scale) else None


def _to_map(keys, values):
    return {key: value for key, value in reversed(list(zip(keys, values, strict=True))) if key is not None}


def _weighted_ids(text, separator, assign):
    pairs = [piece.partition(assign) for piece in text.split(separator) if piece]
    return _to_map([id for id, _, _ in pairs], [_float(weight) if sign else 1.0 for _, sign, weight in pairs])


def _regex_extract(text, pattern):
    found = re.search(pattern, text, re.ASCII)
    return found and (found.group(min(found.re.groups, 1)) or "")


def _edit_distance(a, b):
    costs = {(i, j): i + j for i in range(len(a) + 1) for j in range(len(b) + 1)}
    for i, x in enumerate(a):
        for j, y in enumerate(b):
            costs[i + 1, j + 1] = min(costs[i, j] + (x != y), costs[i, j + 1] + 1, costs[i + 1, j] + 1)
    return costs[len(a), len(b)] if max(len(a), len(b)) <= 1000 else None


def _request_zscore(rivals, x):
    mean = float(sum(map(Fraction, rivals)) / len(rivals))
    squares = [Fraction((rival - mean) * (rival - mean)) for rival in rivals]
    return (x - mean) / math.sqrt(sum(squares) / len(rivals))


ACROSS = {
    "request_rank": lambda rivals, x, descending: 1 + sum(r > x if descending else r < x for r in rivals),
    "request_share": lambda rivals, x: float(x) / float(sum(map(Fraction, rivals))),
    "request_zscore": _request_zscore,
}
_IN_MATH = (
    "pow",
    "floor",
    "ceil",
    "sqrt",
    "exp",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "tanh",
)
REFERENCE = {
    **{name: getattr(math, name) for name in _IN_MATH},
    **{name: _calendar(operator.attrgetter(name)) for name in ("hour", "minute", "day", "month", "year")},
    "weekday": _calendar(datetime.weekday),
    "day_of_year": _calendar(lambda moment: moment.timetuple().tm_yday),
    "week": _calendar(lambda moment: moment.isocalendar().week),
    "age": lambda time, at: at - time,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "modulo": operator.mod,
    "negate": operator.neg,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "and": lambda a, b: False if False in (a, b) else None if None in (a, b) else True,
    "or": lambda a, b: True if True in (a, b) else None if None in (a, b) else False,
    "not": operator.not_,
    "if": lambda condition, then, otherwise: then if condition else otherwise,
    "coalesce": lambda *values: _known(values)[0],
    "is_null": lambda x: x is None,
    "int": _int,
    "float": _float,
    "bool": bool,
    "str": _text,
    "timestamp": int,
    "abs": abs,
    "sign": lambda x: int(math.copysign(1, x)) if x else 0,
    "min": lambda *args: min(args if len(args) > 1 else _known(args[0])),
    "max": lambda *args: max(args if len(args) > 1 else _known(args[0])),
    "clip": lambda x, low, high: sorted([low, x, high])[1] if low <= high else None,
    "round": _round,
    "sigmoid": _sigmoid,
    "zscore": lambda x, mean, stddev: (x - mean) / stddev,
    "min_max": lambda x, low, high: (x - low) / (high - low),
    "smoothed_rate": lambda hits, trials, prior, weight: (hits + prior * weight) / (trials + weight),
    "wilson": _wilson,
    "distance_km": _distance_km,
    "hash": lambda x, buckets: xxhash.xxh64_intdigest(_text(x).encode()) % buckets,
    "cross": _cross,
    "cross_all": lambda a, b: [_cross(x, y) for x in a for y in b] if len(a) * len(b) <= 100_000 else None,
    "concat": lambda *parts: "".join(map(_text, parts)),
    "bucketize": lambda x, boundaries: sum(boundary <= x for boundary in boundaries),
    "vocabulary": lambda x, known: 0 if x is None else 2 + known.index(x) if x in known else 1,
    "list": lambda *items: list(items),
    "len": len,
    "text_len": len,
    "get": _get,
    "slice": lambda items, start, stop: items[start:stop],
    "pad": lambda items, size, fill: ((items or []) + [fill] * size)[:size],
    "reverse": lambda items: items[::-1],
    "sort": lambda items: [None] * items.count(None) + sorted(_known(items)),
    "mask": lambda items, keep: [item for item, kept in zip(items, keep, strict=True) if kept],
    "drop_nulls": _known,
    "unique": lambda items: list(dict.fromkeys(_known(items))),
    "contains": operator.contains,
    "count": lambda items, value: items.count(value),
    "position": lambda items, value: items.index(value),
    "overlap": lambda a, b: len(set(_known(a)) & set(b)),
    "jaccard": lambda a, b: len(set(_known(a)) & set(b)) / len(set(_known(a + b))),
    "sum": _sum,
    "mean": _mean,
    "any": any,
    "all": lambda items: all(_known(items)),
    "dot": _dot,
    "cosine": _cosine,
    "keys": sorted,
    "values": lambda map: [map[key] for key in sorted(map)],
    "to_map": _to_map,
    "lookup": lambda map, keys, combiner: REFERENCE[combiner]([map.get(key) for key in keys]),
    "weighted_ids": _weighted_ids,
    "lower": str.lower,
    "upper": str.upper,
    "trim": str.strip,
    "normalize": lambda text, form: unicodedata.normalize(form, text),
    "split": str.split,
    "characters": list,
    "join": lambda items, separator: separator.join(_known(items)),
    "replace": str.replace,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
    "regex_match": lambda text, pattern: bool(re.search(pattern, text, re.ASCII)),
    "regex_extract": _regex_extract,
    "regex_replace": lambda text, pattern, new: re.sub(pattern, new, text, flags=re.ASCII),
    "word_overlap": lambda query, title: len({*query.split()} & {*title.split()}) / len({*query.split()}),
    "edit_distance": _edit_distance,
}
