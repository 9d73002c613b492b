"""Drafts a first project from a user's own log. This is the one place where types are guessed from data.

`first_rows` reads the log. `columns` guesses each column's type, with `time_settings` and `text_lists` for
times and lists. `roles` picks the time, user, item and label among the columns, `declared_columns` names and
declares them, and `definitions` writes the YAML.
"""

from skewless.jobs.project.drafting.definitions import draft

__all__ = ["draft"]
