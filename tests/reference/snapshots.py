"""What a request sees of whole snapshots, with no changes worked out. It shares no code with the engine."""

from typing import NamedTuple


class Snapshot(NamedTuple):
    """`rows` are those that `where` keeps."""

    time_ms: int
    arrival_ms: int
    rows: list[dict]


def row_at(members: list[list[Snapshot]], key: dict, now_ms: int, ttl_ms: int | None = None) -> dict | None:
    """The key's row in the snapshot in force of the last member that has it.

    Of several rows with the key, the greatest counts, comparing columns in order of name, with null least.
    """
    for snapshots in reversed(members):
        seen = [one for one in snapshots if one.time_ms <= now_ms and one.arrival_ms <= now_ms]
        in_force = max(seen, key=lambda one: one.time_ms, default=None)
        if in_force is None or (ttl_ms is not None and in_force.time_ms < now_ms - ttl_ms):
            continue
        rows = [row for row in in_force.rows if None not in key.values() and key.items() <= row.items()]
        if rows:
            return max(rows, key=lambda row: [(row[name] is not None, row[name]) for name in sorted(row)])
    return None
