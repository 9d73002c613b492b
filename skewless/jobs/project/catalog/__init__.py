"""`skewless catalog`: what features a project has, who owns and uses them, and what they are made from.

`entries` describes and searches the features, and `profiles` adds what samples say of them. `site` renders
the page, on which `lineage` draws each feature's graph.
"""

from skewless.jobs.project.catalog.entries import entries_of, search
from skewless.jobs.project.catalog.profiles import profiles_of
from skewless.jobs.project.catalog.site import page

__all__ = ["entries_of", "page", "profiles_of", "search"]
