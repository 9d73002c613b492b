"""The stated limits on users' data."""

MAX_CANDIDATES = 100_000
"""Candidates in one request."""

MAX_LIST_LENGTH = 100_000
"""Elements of one list, or entries of one map."""

MAX_NESTING = 32
"""Levels of lists and objects that keep their shape in a column that passes through."""
