"""Which rows each request sees, and the sweeps over them. Knows no aggregate by name."""
