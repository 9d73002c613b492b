"""Windowed aggregates and table lookups: `windows`, then `aggregates`, then `stored`."""
