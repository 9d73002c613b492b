"""The one engine: columns in, columns out, with no store, network or clock."""
