"""The operators that expressions may call.

`framework` declares operators, checks their types and runs them. `library` has the built-in ones, and
importing this package registers them.
"""

from skewless.pipelines.operators import library  # noqa: F401

__all__: list[str] = []
