"""A first project, drafted from a user's own log. This is the one place where types are guessed from data."""

from skewless.jobs.project.drafting.definitions import draft

__all__ = ["draft"]
