"""`catalog`: finds features, in the terminal or on a web page."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from skewless.jobs.cli import options
from skewless.jobs.cli.printing import counted, print_result, section, share

_FLAGS = ["unused", "deprecated", "deprecated-in-use", "duplicate"]


@click.command()
@options.project
@click.argument("words", nargs=-1)
@click.option("--flag", type=click.Choice(_FLAGS), help="Only the features that have this flag.")
@click.option(
    "--samples", multiple=True, metavar="PATH", help="Adds coverage and distribution. May be repeated."
)
@click.option("--out", type=options.FOLDER, help="Gets the site: one index.html that needs nothing else.")
@options.as_json
def catalog(
    folder: Path,
    words: tuple[str, ...],
    flag: str | None,
    samples: tuple[str, ...],
    out: Path | None,
    as_json: bool,
) -> None:
    """List or search the features, or write them as a site.

    A feature is found if each of the WORDS is in its name, definition, description, owner, tags, group,
    source, scenes or type.
    """
    from skewless.feature_defs.compiler import load
    from skewless.files import write_text
    from skewless.jobs.project.catalog import entries_of, page, profiles_of, search

    plan = load(folder)
    every, profiles = entries_of(plan), profiles_of(plan, samples)
    found = [entry for entry in search(every, words) if flag in (None, *entry.flags)]
    features = [
        {
            **asdict(entry),
            "flags": entry.flags,
            **(asdict(profiles[entry.name]) if entry.name in profiles else {}),
        }
        for entry in found
    ]
    if out is None:
        lines = [line for feature in features for line in _lines(feature)]
        lines.append(f"{len(found):,} of {counted(len(every), 'feature')}.")
    else:
        write_text(page(folder.resolve().name, plan, found, every, profiles), out / "index.html")
        lines = [f"Wrote {counted(len(found), 'feature')} to {out / 'index.html'}."]
    print_result({"plan": plan.fingerprint, "features": features, "warnings": plan.warnings}, lines, as_json)


def _lines(feature: Mapping[str, Any]) -> Iterator[str]:
    listed = {
        key.replace("_", " "): ", ".join(feature[key])
        for key in ("types", "tags", "stages", "used_by", "scenes", "same_as", "flags")
    }
    texts = {key: feature[key] for key in ("description", "definition", "source", "owner")}
    rows = {**texts, **listed, "deprecated": feature["deprecated"], "defined at": feature["place"]}
    if "coverage" in feature:
        rows["coverage"] = f"{share(feature['coverage'])} of {counted(feature['rows'], 'sample')}"
    yield from section(feature["name"], {key: text for key, text in rows.items() if text})
    yield ""
