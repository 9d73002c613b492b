"""The errors that a user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class SkewlessError(Exception):
    """The base of every error that Skewless raises on purpose. Its message names the cause.

    >>> try:
    ...     skewless.load("no_such_folder")
    ... except skewless.SkewlessError as error:
    ...     print(type(error).__name__)
    InputError
    """


@dataclass(frozen=True, order=True)
class Mistake:
    """One thing that is wrong in a definitions file, at a `line` that counts from 1."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class DefinitionError(SkewlessError):
    """The definitions do not compile. It lists every mistake that was found, not only the first.

    Attributes:
        mistakes: The mistakes in order of their place. Each has a `file`, a `line` and a `message`.

    >>> import pathlib
    >>> _ = pathlib.Path("more.yaml").write_text("features: {double_price: item_prize * 2}")
    >>> try:
    ...     skewless.load(".")
    ... except skewless.DefinitionError as error:
    ...     print(error.mistakes[0].file, error.mistakes[0].line, error.mistakes[0].message)
    more.yaml 1 ...did you mean 'item_price'?
    """

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = tuple(sorted(set(mistakes)))
        super().__init__(self.mistakes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


class SignatureError(SkewlessError):
    """An operator or aggregate was given arguments that it does not take. The compiler adds the place."""


class InputError(SkewlessError, ValueError):
    """Rows, a request or an argument cannot be read as declared. It is also a `ValueError`.

    Sending the same input again will fail again.

    >>> with skewless.Online(skewless.load("."), "state") as online:
    ...     online.request("feed", {"user_id": "u1"}, {"item_id": [1]})
    Traceback (most recent call last):
    skewless.errors.InputError: 'device' is missing from the request, which has 'user_id'
    """


class StateError(SkewlessError):
    """A state folder cannot be used.

    It may be missing, busy, damaged or not writable. It may also have been written by a newer release, or
    under definitions that the plan does not fit. The message says which, and what to do.

    >>> skewless.Online(skewless.load("."), "data")
    Traceback (most recent call last):
    skewless.errors.StateError: ...data is not a state folder, and it is not empty; name a new folder
    """


class OperatorError(SkewlessError):
    """Your own operator is badly declared, cannot be found, raised an error or returned the wrong thing.

    >>> @skewless.operator("(x: decimal) -> float64", version=1)
    ... def double(x):
    ...     return 2 * x
    Traceback (most recent call last):
    skewless.errors.OperatorError: operator 'double': ...decimal...
    """


class ModelError(SkewlessError):
    """A scene's model is missing, cannot be loaded, does not match the plan or failed to score.

    >>> import pathlib
    >>> file = pathlib.Path("skewless.yaml")
    >>> _ = file.write_text(file.read_text().replace("  feed:", "  feed:\\n    model: missing.onnx"))
    >>> with skewless.Online(skewless.load("."), "new_state") as online:
    ...     online.rank("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1]})
    Traceback (most recent call last):
    skewless.errors.ModelError: ...missing.onnx...
    """


class StoreUnavailable(StateError):
    """The store is slow, down or catching up. Nothing was committed, so it is safe to try again.

    >>> with skewless.Online(skewless.load("."), "state") as online:
    ...     online.request("feed", {"user_id": "u1", "device": "ios"}, {"item_id": [1]}, deadline_ms=1e-6)
    Traceback (most recent call last):
    skewless.errors.StoreUnavailable: the store did not answer before the request's deadline
    """


class Fenced(StateError):
    """Another writer has moved a stream's offsets. Nothing was committed."""


class ServiceError(SkewlessError):
    """The HTTP service refused a call of `Client`, or did not answer.

    Attributes:
        status: The HTTP status, or 0 if no answer came.
        message: What went wrong.
        field: The field of the request that is at fault, or None.

    >>> with skewless.Client("http://127.0.0.1:8000") as client:
    ...     try:
    ...         client.tensors("no_such_scene", {"user_id": "u1", "device": "ios"}, {"item_id": [1]})
    ...     except skewless.ServiceError as error:
    ...         print(error.status)
    404
    """

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(status, message, field)
        self.status = status
        self.message = message
        self.field = field

    def __str__(self) -> str:
        return self.message


class StreamError(SkewlessError):
    """Kafka or Flink cannot be reached or refuses the work, or messages were lost before they were read.

    This ranker logs to Kafka if it can, and otherwise only to the state folder:

    >>> plan, log = skewless.load("."), skewless.KafkaLog("127.0.0.1:9092", "logs", {"api_version": "2.3"})
    >>> try:
    ...     online = skewless.Online(plan, "state", log_to=log)
    ... except skewless.StreamError:
    ...     online = skewless.Online(plan, "state")
    >>> online.close()
    """


class SkewlessWarning(UserWarning):
    """The work went through, but its result is probably not what was meant.

    Python's `warnings` module can turn it into an error. Here no row finds any data:

    >>> import warnings
    >>> rows = [{"request_time": "2020-01-01", "user_id": "u1", "device": "ios", "item_id": 999}]
    >>> with warnings.catch_warnings(action="error", category=skewless.SkewlessWarning):
    ...     skewless.backfill(skewless.load("."), "feed", rows)
    Traceback (most recent call last):
    skewless.errors.SkewlessWarning: group ... has a hit rate of 0: ...
    """


def missing_extra(extra: str, error: ImportError) -> InputError:
    """The error for a library that is not installed, which names the extra that brings it."""
    return InputError(f"this needs {error.name}; in Skewless's folder, run: pip install '.[{extra}]'")


def too_new(subject: object, version: object, newest: int) -> str:
    """The message for a file or token that a later release wrote."""
    return f"{subject} has format version {version}, and this release reads up to {newest}; upgrade Skewless"


def suggest(name: str, known: Iterable[str]) -> str:
    """Ends a message about an unknown name with the nearest spelling, or else a short list of choices."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[nearest[0]]!r}?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 12 else ""
