"""`skewless catalog`: what features a project has, who owns and uses them, and what they are made from."""

from skewless.jobs.project.catalog.entries import entries_of, search
from skewless.jobs.project.catalog.profiles import profiles_of
from skewless.jobs.project.catalog.site import page

__all__ = ["entries_of", "page", "profiles_of", "search"]
