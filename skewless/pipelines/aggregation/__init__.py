"""Computes stored features: windowed aggregates of events, and lookups of a table's latest row.

1. `windows` decides which events each request sees, and sweeps over them.
2. `aggregates` declares each aggregate: the state that it keeps, and the function that finishes it.
3. `state` compacts and encodes what the store keeps for each key.
4. `groups` runs a whole feature group, from raw rows in a backfill or from stored state online.

Both paths run the same sweep and the same finishing functions, so there is no second implementation to drift.
"""
