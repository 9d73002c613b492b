"""Carries failures from a Spark task to the user. Only the text of an exception crosses the JVM."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager

from skewless import errors

_MARK = "Skewless stops the job: "
_ADVICE = {
    r"MemoryError|exited unexpectedly|ExecutorLostFailure|maxResultSize": (
        "if memory ran out, give a smaller --memory, or Spark more of it"
    ),
    r"ModuleNotFoundError|PYTHON_VERSION_MISMATCH|Cannot run program": (
        "executors need the driver's version of Python, with Skewless and your operators; see PYSPARK_PYTHON"
    ),
    r"masters are unresponsive|stopped SparkContext|SparkContext was shut down": "check --master",
    r"JAVA_GATEWAY_EXITED": "its own message is above",
}
_CAUSE = re.compile(r"^(?:: |Caused by: )?(?:[\w.$]+\.)?(\w+(?:Error|Exception): .*)", re.MULTILINE)
_FAILED_TASK = re.compile(r".*most recent failure: Lost task .*?\): (?:[\w.]+\.)?")
_OUR_FRAME = re.compile(r'/skewless/(?!offline/engines/spark)[\w/]+\.py", line')


@contextmanager
def errors_as_text() -> Iterator[None]:
    """In a task, turns an error that the user can act on into text that `errors_explained` recognises."""
    try:
        yield
    except errors.SkewlessError as error:
        raise RuntimeError(_MARK + json.dumps([type(error).__name__, str(error)])) from None
    except (MemoryError, OSError, ImportError) as error:
        cause = _advised(f"a Spark task failed: {type(error).__name__}: {error}")
        raise RuntimeError(_MARK + json.dumps([errors.SkewlessError.__name__, cause])) from None


@contextmanager
def errors_explained(what: str = "Spark failed") -> Iterator[None]:
    """On the driver, turns Spark's failure into a one-line error. A bug in Skewless keeps its traceback."""
    from py4j.protocol import Py4JError
    from pyspark.errors import PySparkException

    try:
        yield
    except (Py4JError, PySparkException, ConnectionError) as error:
        text = _text_of(error)
        if found := re.search(re.escape(_MARK) + r"(\[.*\])", text):
            name, message = json.loads(found[1])
            raise getattr(errors, name, errors.SkewlessError)(message) from None
        if _OUR_FRAME.search(text) and "ModuleNotFoundError" not in text:
            raise
        raise errors.SkewlessError(_advised(f"{what}: {_cause_in(text)}")) from error


def _text_of(error: Exception) -> str:
    from py4j.protocol import Py4JError

    try:
        return str(error)
    except (Py4JError, ConnectionError):  # The text of a Java exception is fetched from the JVM.
        return "its JVM has ended"


def _cause_in(text: str) -> str:
    """Returns the first exception named; for one from Python, the last line of its traceback."""
    causes = _CAUSE.findall(text) or [text.strip().partition("\n")[0]]
    named = (_FAILED_TASK.sub("", cause) for cause in causes)
    return next((cause for cause in named if "Traceback" not in cause), causes[0]).strip()


def _advised(message: str) -> str:
    advice = [advice for pattern, advice in _ADVICE.items() if re.search(pattern, message)]
    return "; ".join([message.rstrip("."), *advice[:1]])
