"""Parses the scalar values of the definitions: names, numbers, types, time zones and so on."""

import re
import zoneinfo
from collections.abc import Collection
from datetime import UTC, datetime
from decimal import Decimal

from skewless.errors import InputError, suggest
from skewless.feature_defs.parsing.durations import parse_duration
from skewless.feature_defs.parsing.schema.value_kinds import Value
from skewless.pipelines.columns import KEY_TYPES, SCALAR_TYPES, DataType, list_of, map_of
from skewless.pipelines.intake.values import format_pattern

CONFIG_VERSION = 1
MAX_NAME_CHARS = 128
MAX_COUNT = 1_000_000_000

_NUMBER = re.compile(r"[+-]?([0-9]+(_[0-9]+)*\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_SCALARS = {str(type): type for type in SCALAR_TYPES}
_FOREIGN_TYPES = {
    **dict.fromkeys(("int", "integer", "long", "bigint", "int32"), "int64"),
    **dict.fromkeys(("float", "double", "number", "decimal", "float32"), "float64"),
    **dict.fromkeys(("str", "text", "varchar", "category"), "string"),
    **dict.fromkeys(("date", "datetime"), "timestamp"),
}
_TYPE = re.compile(r"list<(?P<element>\w+)>|map<(?P<key>\w+),(?P<value>\w+|list<\w+>)>|\w+")


def choice(what: str, choices: Collection[str]) -> Value:
    """Returns a kind of value that must be one of `choices`."""

    def parse(text: str) -> str:
        if text not in choices:
            raise InputError(f"unknown {what} {text!r}{suggest(text, choices)}")
        return text

    return Value(f"the name of the {what}", parse, {"enum": list(choices)})


def _name(text: str) -> str:
    if len(text) > MAX_NAME_CHARS or not re.fullmatch(r"\w[\w.-]*", text):
        rule = f"up to {MAX_NAME_CHARS} letters, digits and `_`, with `-` or `.` inside"
        raise InputError(f"{text!r} cannot be a name; use {rule}")
    return text


def number(text: str) -> Decimal:
    if not _NUMBER.fullmatch(text):
        raise InputError(f"expected a number, such as 20 or 0.5, found {text!r}")
    return Decimal(text)


def _count(text: str) -> int:
    count = number(text)
    if not 1 <= count <= MAX_COUNT or count != int(count):
        raise InputError(f"expected a whole number from 1 to {MAX_COUNT:,}, found {text}")
    return int(count)


def _share(text: str) -> float:
    if not 0 <= (share := number(text)) <= 1:
        raise InputError(f"expected a share from 0 to 1, found {text}")
    return abs(float(share))


def _rate(text: str) -> float:
    if (share := _share(text)) == 0:
        raise InputError("the rate must be above 0")
    return share


def _flag(text: str) -> bool:
    if text.lower() not in _FLAGS:
        raise InputError(f"expected true or false, found {text!r}")
    return _FLAGS[text.lower()]


def _notice(text: str) -> str | None:
    """Parses `deprecated`: None for false, empty text for true, or else the advice that was written."""
    return {True: "", False: None, None: text}[_FLAGS.get(text.lower())]


def _version(text: str) -> int:
    if (version := _count(text)) > CONFIG_VERSION:
        raise InputError(f"this release reads version {CONFIG_VERSION}, not {version}; upgrade Skewless")
    return version


def _length(text: str) -> int:
    if (duration_ms := parse_duration(text)) == 0:
        raise InputError("the duration must be above 0")
    return duration_ms


def _type(text: str) -> DataType:
    if not (match := _TYPE.fullmatch("".join(text.split()))):
        raise InputError(f"unknown type {text!r}; choose from {', '.join(_SCALARS)}, list<T>, map<K, V>")
    if match["element"]:
        return list_of(_type(match["element"]))
    if match["key"]:
        if (key := _type(match["key"])) not in KEY_TYPES:
            raise InputError(f"the keys of a map cannot be {key}")
        return map_of(key, _type(match["value"]))
    if match[0] not in _SCALARS:
        meant = _FOREIGN_TYPES.get(match[0].lower(), match[0])
        raise InputError(f"unknown type {match[0]!r}{suggest(meant, [*_SCALARS, 'list<T>', 'map<K, V>'])}")
    return _SCALARS[match[0]]


def _zone(text: str) -> str:
    try:
        zoneinfo.ZoneInfo(text)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        advice = suggest(text, zoneinfo.available_timezones()) or "; use a name such as Asia/Shanghai"
        raise InputError(f"unknown time zone {text!r}{advice}") from error
    return text


def _time_format(text: str) -> str:
    if "%" not in text:
        raise InputError(f'{text!r} has no % codes; write it like "%d/%m/%Y %H:%M". ISO 8601 needs no format')
    format_pattern(text)
    return text


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, ValueError) as error:
        raise InputError(f"unknown encoding {text!r}; use a name such as utf-8, cp1252 or gb18030") from error
    return text


def _delimiter(text: str) -> str:
    delimiter = "\t" if text in ("tab", "\\t") else text
    if not delimiter or set(delimiter) & set('"\r\n\0'):
        raise InputError(f"expected `tab`, or text with no quote or line break, such as '::'; found {text!r}")
    return delimiter


def _escape(text: str) -> str:
    if text not in ("\\", '"'):
        raise InputError(f"expected '\\' or '\"', in single quotes, found {text!r}")
    return text


def _path(text: str) -> str:
    if not text.isprintable():
        raise InputError(f"{text!r} holds a control character; in double quotes, YAML reads \\ as an escape")
    return text


def _catalog(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+", text):  # The text is not repeated, as a URI may hold a password.
        raise InputError("expected a catalog's name; its address goes in .pyiceberg.yaml or the environment")
    return text


def _instant(text: str) -> int:
    """Parses an ISO 8601 date or time, which is in UTC unless it says otherwise, to ms since 1970."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"expected a time such as 2026-03-01 or 2026-03-01T08:00Z, found {text!r}") from None
    return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)


def _function(text: str) -> str:
    if "." not in text or not all(part.isidentifier() for part in text.split(".")):
        raise InputError(f"expected a function as my_module.decode, found {text!r}")
    return text


def _module(text: str) -> str:
    if text.endswith(".py") or not all(part.isidentifier() for part in text.split(".")):
        raise InputError(f"expected a module's name as `import` takes it, such as my_ops, found {text!r}")
    return text


def _duration_or(*words: str) -> dict[str, object]:
    pattern = "|".join(["0", "[0-9]+(ms|s|m|h|d)", *words])
    return {
        "anyOf": [{"type": "string", "pattern": f"^({pattern})$"}, {"const": 0}],
        "examples": ["1h", "7d", *words],
    }


def _numeric(type: str, **bounds: int) -> dict[str, object]:
    """Returns the JSON Schema of a number. It allows text too, as some YAML readers take `1e-3` for text."""
    return {"anyOf": [{"type": type, **bounds}, {"type": "string", "pattern": f"^({_NUMBER.pattern})$"}]}


_A_SCALAR = "|".join(_SCALARS)
_TYPE_SCHEMA = {
    "type": "string",
    "pattern": f"^({_A_SCALAR}|list *< *({_A_SCALAR}) *>|map *<.+)$",
    "examples": [*_SCALARS, *(f"list<{name}>" for name in _SCALARS)],
}

TEXT = Value("text")
NAME = Value("a name", _name)
COLUMN = Value("a column's name")
EXPRESSION = Value("an expression", str.strip)
COUNT = Value("a whole number", _count, _numeric("integer", minimum=1, maximum=MAX_COUNT))
SHARE = Value("a share from 0 to 1", _share, _numeric("number", minimum=0, maximum=1))
RATE = Value("a share above 0, up to 1", _rate, _numeric("number", exclusiveMinimum=0, maximum=1))
FLAG = Value("true or false", _flag, {"enum": [True, False, *_FLAGS]})
NOTICE = Value("true, false, or what to use instead", _notice)
VERSION = Value("a version number", _version, _numeric("integer", minimum=1, maximum=CONFIG_VERSION))
DURATION = Value("a duration", parse_duration, _duration_or())
LENGTH = Value("a duration", _length, _duration_or())
WINDOW = Value(
    "a duration or `all`", lambda text: None if text == "all" else _length(text), _duration_or("all")
)
STEP = Value(
    "a duration or `exact`", lambda text: 1 if text == "exact" else _length(text), _duration_or("exact")
)
TYPE = Value("a type", _type, _TYPE_SCHEMA)
ZONE = Value("a time zone", _zone)
TIME_FORMAT = Value("a time format", _time_format)
ENCODING = Value("an encoding", _encoding)
DELIMITER = Value("a delimiter", _delimiter)
ESCAPE = Value("the character before a quote inside quotes", _escape, {"enum": ["\\", '"']})
PATH = Value("a path", _path)
CATALOG = Value("a catalog's name", _catalog)
INSTANT = Value("a date or time", _instant)
MODULE = Value("a module's name", _module)
FUNCTION = Value("a function's name", _function)


_FILE_FORMATS = choice("format", ("csv", "tsv", "jsonl", "parquet", "arrow", "orc", "avro"))


def _file_format(text: str) -> object:
    if "%" in text:
        raise InputError("this is the format of the files; that of a time goes inside `time: {...}`")
    return _FILE_FORMATS.parse(text)


FILE_FORMAT = Value(_FILE_FORMATS.what, _file_format, _FILE_FORMATS.schema)
