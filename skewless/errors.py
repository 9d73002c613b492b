"""Every failure that a user can mend. The command line prints these without a traceback."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches


class SkewlessError(Exception):
    """Base of all errors that Skewless raises on purpose."""


@dataclass(frozen=True, order=True)
class Mistake:
    """One thing wrong in a definitions file."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.message}"


class DefinitionError(SkewlessError):
    """The definitions do not compile. Holds every mistake found."""

    def __init__(self, mistakes: Iterable[Mistake]) -> None:
        self.mistakes = tuple(sorted(set(mistakes)))
        super().__init__(self.mistakes)

    def __str__(self) -> str:
        return "\n".join(map(str, self.mistakes))


class SignatureError(SkewlessError):
    """An operator or aggregate was given arguments that it does not take. The compiler adds the place."""


class InputError(SkewlessError, ValueError):
    """Rows, a request or an argument cannot be read as declared."""


class StateError(SkewlessError):
    """A state folder is missing, busy, damaged, of a newer format or of other definitions."""


class OperatorError(SkewlessError):
    """A user's own operator is badly declared, cannot be found, raised or returned the wrong thing."""


class ModelError(SkewlessError):
    """A scene's model is missing, cannot be loaded, does not match the plan or failed to score."""


class StoreUnavailable(StateError):
    """The store is slow, down or catching up. Nothing was committed, so it is safe to try again."""


class Fenced(StateError):
    """Another writer has moved a stream's offsets. Nothing was committed."""


class ServiceError(SkewlessError):
    """The HTTP service refused. `field` is the one at fault, if any; `status` is 0 if no answer came."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(status, message, field)
        self.status = status
        self.message = message
        self.field = field

    def __str__(self) -> str:
        return self.message


class StreamError(SkewlessError):
    """Kafka or Flink cannot be reached or refuses the work, or messages were lost before they were read."""


class SkewlessWarning(UserWarning):
    """The work went through, but its result is probably not what was meant."""


def missing_extra(extra: str, error: ImportError) -> InputError:
    return InputError(f"this needs {error.name}; in Skewless's folder, run: pip install '.[{extra}]'")


def too_new(subject: object, version: object, newest: int) -> str:
    """The message for whatever a later release wrote."""
    return f"{subject} has format version {version}, and this release reads up to {newest}; upgrade Skewless"


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest spelling, else a few of the choices."""
    choices = sorted(known)
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(name.lower(), by_lower_case, n=1):
        return f"; did you mean {by_lower_case[nearest[0]]!r}?"
    return f"; choose from {', '.join(choices)}" if 0 < len(choices) <= 12 else ""
