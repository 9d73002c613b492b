"""The catalog as one HTML page, in the look of the check's report. It loads nothing."""

import base64
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from importlib.resources import files

import jinja2

from skewless.feature_defs.plan import Plan
from skewless.jobs.catalog.entries import Entry
from skewless.jobs.catalog.lineage import BOX_HEIGHT, picture_of
from skewless.jobs.catalog.profiles import Profile


def page(
    title: str, plan: Plan, shown: Sequence[Entry], every: Sequence[Entry], profiles: Mapping[str, Profile]
) -> str:
    own, by_name = files(__package__), {entry.name: entry for entry in every}
    sheets = (files("skewless.consistency.report") / "page.css", own / "site.css")
    script = (own / "site.js").read_text("utf-8")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["number"] = "{:,}".format
    return environment.from_string((own / "site.html.jinja").read_text("utf-8")).render(
        title=title,
        plan=plan,
        entries=shown,
        names={entry.name for entry in shown},
        flags=Counter(flag for entry in shown for flag in entry.flags),
        profiles=profiles,
        picture_of=lambda name: picture_of(name, plan, by_name),
        box_height=BOX_HEIGHT,
        style="".join(sheet.read_text("utf-8") for sheet in sheets),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
