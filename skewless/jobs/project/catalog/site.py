"""Renders the catalog as one self-contained HTML page, in the style of the check's report."""

from collections import Counter
from collections.abc import Mapping, Sequence

from skewless.consistency.report import rendered
from skewless.feature_defs.plan import Plan
from skewless.jobs.project.catalog.entries import CatalogEntry
from skewless.jobs.project.catalog.lineage import BOX_HEIGHT, picture_of
from skewless.jobs.project.catalog.profiles import FeatureProfile


def page(
    title: str,
    plan: Plan,
    shown: Sequence[CatalogEntry],
    every: Sequence[CatalogEntry],
    profiles: Mapping[str, FeatureProfile],
) -> str:
    by_name = {entry.name: entry for entry in every}
    values = {
        "title": title,
        "plan": plan,
        "entries": shown,
        "names": {entry.name for entry in shown},
        "flags": Counter(flag for entry in shown for flag in entry.flags),
        "profiles": profiles,
        "picture_of": lambda name: picture_of(name, plan, by_name),
        "box_height": BOX_HEIGHT,
    }
    return rendered(__package__, "site.html.jinja", values, script="site.js", sheet="site.css")
