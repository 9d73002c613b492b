"""Drafts a first project from a user's own log. This is the one place where types are guessed from data.

`columns` guesses each column's type, `roles` picks the time, user, item and label among them, and
`definitions` writes the YAML.
"""

from skewless.jobs.project.drafting.definitions import draft

__all__ = ["draft"]
