"""Decides whether the rows that one plan ingests can keep another plan's stored state up to date."""

from collections.abc import Iterable, Iterator

from skewless.feature_defs.plan.records import Plan
from skewless.pipelines.specs import Group, Source


def stored_columns(groups: Iterable[Group]) -> dict[str, set[str]]:
    """Returns, by source, the columns that the groups' states depend on. A union counts as its members."""
    needed: dict[str, set[str]] = {}
    for group in groups:
        for leaf in group.stored_source.leaves:
            needed.setdefault(leaf.name, set()).update(leaf.columns)
    return needed


def ingests_all_of(source: Source, by: Plan) -> bool:
    """Returns whether the plan `by` ingests every row and column of `source`, defined the same way."""
    return not any(ingest_differences(source, by, of_new=True))


def ingest_differences(source: Source, by: Plan, *, of_new: bool) -> Iterator[str]:
    """Names each part of `source` that the plan `by` defines differently.

    With `of_new`, it also names the parts that the plan does not have at all.
    """
    for leaf in source.leaves:
        if (theirs := by.sources.get(leaf.name)) is None:
            yield from [f"source {leaf.name!r}"] * of_new
        elif theirs.rows_fingerprint != leaf.rows_fingerprint:
            yield f"source {leaf.name!r}"
        else:
            for name, meaning in leaf.column_fingerprints.items():
                if theirs.column_fingerprints.get(name, None if of_new else meaning) != meaning:
                    yield f"column {name!r} of source {leaf.name!r}"
