"""Works out, for a source of snapshots, what its groups need of the changes between them."""

from dataclasses import replace

from skewless.feature_defs.parsing import ConfigEntry, Declarations
from skewless.pipelines.columns import STRING
from skewless.pipelines.specs import MEMBER, Constant, SnapshotRules, Source, SourceColumn


def as_snapshots(table: Source, declarations: Declarations) -> Source:
    """Returns the table as a source of snapshots. The groups' own pass reports any mistake in them."""
    readable_as = _with_unions(table.name, declarations.sources)
    entries = map(declarations.groups.part, declarations.groups)
    groups = [group for group in entries if group.get("source") in readable_as]
    keys = {tuple(sorted(group.part("key"))) for group in groups}
    read = {column for key in keys for column in key}
    read.update(
        group["features"].part(name).get("column") for group in groups for name in group.part("features")
    )
    times = table.with_inputs(time.column for time in (table.time, table.arrival) if time)
    rules = SnapshotRules(
        keys=tuple(sorted(keys, key=lambda key: (-len(key), key))),
        expires=any("ttl" in group for group in groups),
        ignored=tuple(sorted((times & table.columns.keys()) - read)),
    )
    member = {MEMBER: SourceColumn(STRING, expr=Constant(table.name, STRING))} if len(readable_as) > 1 else {}
    return replace(table, snapshots=rules, columns={**table.columns, **member})


def _with_unions(name: str, sources: ConfigEntry) -> set[str]:
    """Returns the name, and those of all unions that hold that source."""
    names = {name}
    while more := {
        one for one in sources if one not in names and names & set(sources.part(one).part("union"))
    }:
        names |= more
    return names
